import assert from "node:assert/strict";
import { registry } from "../../controllers/registry.ts";
import { COMMANDS } from "../../lib/cli/mod.ts";
import { parseArguments } from "../../lib/cli/parser.ts";
import { resolveInvocation } from "../../lib/cli/selection.ts";
import { parseDuration } from "../../lib/schema/mod.ts";
import { type Json, runPortico } from "../support/mod.ts";

const BASE = "--controllers=httpproxy --service-name=a/b";

function parseCommandLine(line: string, env: Record<string, string> = {}): Json {
  const { command, flags, operands } = parseArguments(line.split(" "), COMMANDS, registry, () => {})!;
  const { options, controllers } = resolveInvocation(
    command,
    registry,
    { flags, getEnv: (name) => env[name] },
    operands,
  );
  return { command: command.name, ...options, ...controllers[0]?.options };
}

function getHelp(line: string): string {
  let output = "";
  parseArguments(line.split(" "), COMMANDS, registry, (chunk) => output += chunk);
  return output;
}

Deno.test("run is the default command, and the value of a boolean flag is optional", () => {
  const values = parseCommandLine(
    `${BASE} --leader-election=false --prune-leftovers --allow-custom-delegations FALSE --workers 3`,
  );
  assert.deepEqual(
    [values.command, values.leaderElection, values.pruneLeftovers, values.allowCustomDelegations, values.workers],
    ["run", false, true, false, 3],
  );
});

Deno.test("kubectl's argument styles are accepted: a short flag with =, and flags before the command", () => {
  assert.deepEqual(
    parseCommandLine("--context diff -n=shop hosts -o=json"),
    parseCommandLine("hosts --context=diff -n shop -o json"),
  );
  assert.deepEqual(parseCommandLine("render -f=a.yaml").filename, ["a.yaml"]);
  assert.equal(parseCommandLine(`${BASE} diff`).command, "diff");
  assert.equal(parseCommandLine(`${BASE} --name-prefix diff`).command, "run");
});

Deno.test("a flag overrides PORTICO_<NAME>, which overrides the upstream controller's variable", () => {
  const env = {
    PORTICO_NAME_PREFIX: "ours-",
    CP_NAME_PREFIX: "theirs-",
    CP_LEADER_ELECTION: " False\r",
    PORTICO_CONTROLLERS: "HTTPProxy",
  };
  assert.equal(parseCommandLine("run --service-name=a/b --name-prefix=flag-", env).namePrefix, "flag-");
  const { namePrefix, leaderElection } = parseCommandLine("run --service-name=a/b", env);
  assert.deepEqual([namePrefix, leaderElection], ["ours-", false]);
});

Deno.test("the upstream controllers' process flags are accepted, and hidden from help", () => {
  const upstreamFlags =
    "--metrics-bind-address=[::1]:9 --election-id=x --zap-log-level=2 --zap-devel --logtostderr -v=2 -v 3 --stderrthreshold=INFO";
  const { metricsAddr, leaderElectionId, logLevel } = parseCommandLine(`${BASE} ${upstreamFlags}`);
  assert.deepEqual([metricsAddr, leaderElectionId, logLevel], [{ hostname: "::1", port: 9 }, "x", "debug"]);
  assert.doesNotMatch(getHelp("run --help"), /zap|logtostderr|metrics-bind-address/);
});

Deno.test("diff accepts a Deployment's arguments unchanged", () => {
  const upstreamFlags = "--election-id=x --metrics-bind-address=:8080 --zap-log-level=info --leader-election";
  assert.deepEqual(parseCommandLine(`diff ${BASE} ${upstreamFlags}`), parseCommandLine(`diff ${BASE}`));
  assert.doesNotMatch(getHelp("diff --help"), /--metrics-addr/);
});

Deno.test("help lists every controller, or just the one that is named", () => {
  for (const { watch } of registry) {
    assert(getHelp("--help").includes(watch.name) && getHelp("run --help").includes(`${watch.name}: `));
  }
  assert.match(getHelp("--controllers=httpproxy --help"), /--service-name <namespace\/name> .*Envoy/);
  assert.doesNotMatch(getHelp("--controllers=ingress-merge --help"), /--service-name/);
});

Deno.test("a bad command line names the flag and the value", () => {
  const cases: [string, RegExp][] = [
    ["run", /Specify the controllers/],
    ["--controllers=nginx", /--controllers: "nginx" is not one of httpproxy/],
    ["--controllers=httpproxy", /needs --service-name/],
    ["--controllers=httpproxy --service-name=a/b/c", /--service-name: "a\/b\/c" is not namespace\/name/],
    [`${BASE} --crds=`, /empty --crds/],
    [`${BASE} --csr-revision-limit=-1`, /--csr-revision-limit: "-1" is below 0/],
    [`${BASE} --certificate-apply-retry-max-delay=1s`, /below the base delay/],
    [`${BASE} --certificate-apply-retry-base-delay=5`, /"5" is not a duration/],
    [`${BASE} --leader-election=maybe`, /"maybe" is neither true nor false/],
    [`${BASE} --metrics-addr=here`, /"here" is not an address/],
    [`${BASE} --tokne=hunter2`, /unknown option '--tokne'\. See/],
    [`${BASE} --default-issuer-name --ingress-class-name=public`, /--default-issuer-name needs a value/],
    [`${BASE} --tokne:hunter2`, /unknown option '--tokne'\. See/],
    [`${BASE} --tokne=a\nhunter2`, /unknown option '--tokne'\. See/],
    [`${BASE} -thunter2`, /unknown option '-t'\. See/],
    [`${BASE} hunter2`, /but got 1\. See/],
    ["render --controllers=application,httpproxy", /httpproxy controller needs --service-name/],
    ["rnu", /unknown command 'rnu'/],
  ];
  for (const [line, message] of cases) {
    assert.throws(() => parseCommandLine(line), { name: "UsageError", message }, line);
  }
  assert.throws(() => parseCommandLine(BASE, { CP_CRDS: "Secret" }), /Cannot use CP_CRDS: "Secret"/);
});

Deno.test("durations are parsed in Go's syntax", () => {
  assert.deepEqual(["0", "1h30m", "1.5s", "250ms"].map(parseDuration), [0, 5_400_000, 1500, 250]);
});

Deno.test("a usage error is one line and exit code 2, with control characters escaped", async () => {
  const { code, stdout, stderr } = await runPortico(["--controllers=\x1b[2J"]);
  assert.deepEqual([code, stdout], [2, ""]);
  assert.match(stderr, /^portico: [^\n]*\\u001b[^\n]*\n$/);
});
