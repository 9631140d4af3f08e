/** The schema, parser and CRD of a Routing. */
import * as v from "valibot";
import { isDnsLabel, isLabelValue, type Manifest, MAX_PORT } from "../../../lib/kube/mod.ts";
import {
  checkedString,
  createFieldError,
  integer,
  list,
  optional,
  parseInput,
  withDefault,
  withDescription,
  withRules,
} from "../../../lib/schema/mod.ts";
import { buildSkiperatorCrd, COLUMNS } from "./crd.ts";
import { Routing } from "./kinds.ts";
import { type HostEntry, parseHostEntry, routingProvider } from "./hosts.ts";
import { validateWithReasons } from "./validation.ts";

const route = v.strictObject({
  targetApp: withDescription(
    checkedString(isDnsLabel, "an Application's name"),
    "The Application in this namespace that receives the requests",
  ),
  pathPrefix: withDescription(
    v.pipe(v.string(), v.regex(/^\//, "does not start with /")),
    "The prefix of the paths that are routed to targetApp",
  ),
  rewriteUri: withDefault(v.boolean(), false, "Replace the prefix with /"),
  port: optional(integer(0, MAX_PORT), "The port of the target's Service; its main port by default"),
});

const fields = v.strictObject({
  hostname: withDescription(v.string(), "The host name, or host+secret. This field is immutable"),
  routes: withDescription(list(route), "The paths of the host"),
  redirectToHTTPS: withDefault(v.boolean(), true, "Redirect plain HTTP to HTTPS"),
  routingProvider,
  ownership: withDefault(
    v.picklist(["Standalone", "Shared"]),
    "Standalone",
    "Shared lets Routings of other namespaces add paths",
  ),
});

const specSchema = withRules(
  fields,
  { message: "cannot change hostname", cel: "self.hostname == oldSelf.hostname" },
  {
    message: "needs routingProvider Standard, and a hostname without a Secret, for ownership Shared",
    cel: "self.ownership != 'Shared' || (self.routingProvider == 'Standard' && !self.hostname.contains('+'))",
    isSatisfied: ({ ownership, routingProvider, hostname }) =>
      ownership !== "Shared" || (routingProvider === "Standard" && !hostname.includes("+")),
  },
);

export type RoutingSpec = v.InferOutput<typeof fields> & { readonly entry: HostEntry };

/** Returns the validated spec of `routing`, with `hostname` parsed into `entry`. Throws `InvalidInput`. */
export function parseRoutingSpec(routing: Routing): RoutingSpec {
  return validateWithReasons(() => {
    const { name } = routing.metadata;
    if (!isLabelValue(name)) {
      throw createFieldError("metadata.name", name, "cannot be a label's value: use at most 63 characters");
    }
    const spec = parseInput(specSchema, routing.spec);
    return { ...spec, entry: parseHostEntry(spec.hostname, "spec.hostname", true) };
  }, () => "InvalidRouting");
}

export async function buildRoutingCrds(): Promise<Manifest[]> {
  const { accessPolicies: _, ...columns } = COLUMNS;
  return [
    await buildSkiperatorCrd(Routing, {
      description: "A host name whose paths are routed to several Applications",
      spec: withDescription(specSchema, "The host and its paths"),
      shortNames: ["routing"],
      selectableFields: [".spec.routingProvider"],
      columns: Object.values(columns),
    }),
  ];
}
