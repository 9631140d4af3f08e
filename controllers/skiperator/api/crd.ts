/** The printer columns and the status schema that the Application, Routing and SKIPJob CRDs share. */
import * as v from "valibot";
import type { Kind, Manifest } from "../../../lib/kube/mod.ts";
import {
  buildCrd,
  type CrdOptions,
  createKStatusEntries,
  integer,
  optional,
  type PrinterColumn,
  withDefault,
  withDescription,
} from "../../../lib/schema/mod.ts";
import { SCHEMA_VERSION } from "./kinds.ts";

const READY_CONDITION_PATH = '.status.conditions[?(@.type=="Ready")]';

export const COLUMNS = {
  ready: { name: "Ready", type: "string", jsonPath: `${READY_CONDITION_PATH}.status` },
  url: { name: "URL", type: "string", jsonPath: ".status.url" },
  reason: { name: "Status", type: "string", jsonPath: `${READY_CONDITION_PATH}.reason` },
  message: { name: "Message", type: "string", jsonPath: `${READY_CONDITION_PATH}.message`, priority: 1 },
  accessPolicies: { name: "AccessPolicies", type: "string", jsonPath: ".status.accessPolicies", priority: 1 },
  routing: { name: "Routing", type: "string", jsonPath: ".spec.routingProvider", priority: 1 },
  age: { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
} as const satisfies Record<string, PrinterColumn>;

export const statusEntry = v.partial(v.object({
  status: withDescription(v.string(), "Synced, Progressing or Error"),
  message: withDescription(v.string(), "The result of the last reconcile, or its error"),
  timestamp: withDescription(v.string(), "When the status last changed"),
}));

/** Returns the CRD of `kind`. Its status has the shared fields and the kind-specific `statusEntries`. */
export function buildSkiperatorCrd(
  kind: Kind,
  options: Omit<CrdOptions, "status">,
  statusEntries: v.ObjectEntries = {},
): Promise<Manifest> {
  const conditions = createKStatusEntries();
  const status = v.object({
    summary: optional(statusEntry, "The overall status. Synced means that every generated object is written"),
    subresources: optional(v.record(v.string(), statusEntry), "One entry for each generated object"),
    accessPolicies: optional(v.string(), "Ready, or InvalidConfig while an access rule cannot be resolved"),
    migrationStartedAt: optional(v.string(), "When the migration to another router started"),
    url: optional(v.string(), "The URL of the first host"),
    mesh: optional(v.string(), "The object's service mesh, if it differs from the router's default"),
    schemaVersion: withDefault(integer(0), SCHEMA_VERSION, "The version of Portico's CRD that is installed"),
    ...statusEntries,
    ...conditions,
    // The default of -1 keeps clients that wait for readiness from treating an unreconciled object as ready.
    observedGeneration: withDefault(
      integer(-1, Number.MAX_SAFE_INTEGER),
      -1,
      "The metadata.generation that this status describes",
    ),
  });
  return buildCrd(kind, {
    ...options,
    status: withDescription(status, "The observed state"),
    initialStatus: { observedGeneration: -1, schemaVersion: SCHEMA_VERSION },
  });
}
