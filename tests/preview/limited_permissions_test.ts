/** The kinds that `diff` treats as empty if its user may not list them. Any other forbidden kind fails the preview. */
import assert from "node:assert/strict";
import { registry } from "../../controllers/registry.ts";
import { Cache } from "../../lib/cache/cache.ts";
import { COMMANDS } from "../../lib/cli/mod.ts";
import { parseArguments } from "../../lib/cli/parser.ts";
import { resolveInvocation } from "../../lib/cli/selection.ts";
import { DIFF_STRATEGY } from "../../lib/preview/strategies.ts";
import { Binding } from "../../lib/runtime/binding.ts";

const ARGS = [
  "render",
  "--controllers=all,namespace",
  "--service-name=a/b",
  "--routing=listener-sets",
  "--gateway=a/b",
  "--mesh=istio",
];

/** The tolerated kinds of each controller, apart from those that only host ownership reads. */
const EXPECTED_KINDS = {
  "httpproxy": "",
  "ingress-merge": "",
  "application": "ConfigMap DNSEndpoint Gateway HTTPRoute IDPortenClient LimitRange ListenerSet MaskinportenClient " +
    "PodMonitor RequestAuthentication Routing StatefulSet Telemetry",
  "routing": "ConfigMap DNSEndpoint Deployment Gateway HTTPRoute ListenerSet Service StatefulSet",
  "skipjob": "ConfigMap CustomResourceDefinition PodMonitor Telemetry",
  "namespace": "",
  "ngrok": "",
  "global-dns": "",
};

Deno.test("diff tolerates only the expected forbidden kinds, and all that host ownership reads", () => {
  const { command, flags } = parseArguments(ARGS, COMMANDS, registry, () => {})!;
  const { controllers } = resolveInvocation(command, registry, { flags, getEnv: () => undefined }, []);
  const actualKinds = controllers.map((selected) => {
    const sources = selected.modules.flatMap((module) => new Binding(module, selected, new Cache(), undefined).sources);
    assert(sources.filter(({ role }) => role === "shared").every(DIFF_STRATEGY.toleratesForbidden));
    const tolerated = sources.filter((source) => source.role !== "shared" && DIFF_STRATEGY.toleratesForbidden(source));
    return [selected.name, [...new Set(tolerated.map(({ kind }) => kind.kind))].sort().join(" ")];
  });
  assert.deepEqual(Object.fromEntries(actualKinds), EXPECTED_KINDS);
});
