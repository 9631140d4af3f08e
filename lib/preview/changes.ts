/** Converts the result of a simulation into a list of changes for display. */
import { getBody } from "../fake_apiserver/identity.ts";
import type { Entry } from "../fake_apiserver/server.ts";
import { formatObjectRef, type KubeObject } from "../kube/objects.ts";
import { isJsonEqual, type JsonRecord } from "../util/json.ts";
import { compareStrings } from "../util/strings.ts";
import { getImpacts, type Impact } from "./impacts.ts";
import { toDisplayObject } from "./masking.ts";
import type { ExternalChange, Simulation } from "./simulation.ts";

export interface Change {
  /** `adopt` means that only the applied hash and the field ownership are written. */
  readonly verb: "create" | "change" | "delete" | "adopt";
  readonly title: string;
  /** The object before and after the change, with credentials masked. */
  readonly before: JsonRecord | undefined;
  readonly after: JsonRecord | undefined;
  readonly impacts: readonly Impact[];
}

function omitStatus(object: KubeObject): JsonRecord {
  return { ...getBody(object), metadata: { ...object.metadata, resourceVersion: undefined } };
}

/** Returns the change to the object of an entry, or `undefined` if nothing but its status changed. */
export function describeChange({ kind, before, current }: Entry): Change | undefined {
  const isBeingDeleted = current?.metadata.deletionTimestamp && !before?.metadata.deletionTimestamp;
  const after = isBeingDeleted ? undefined : current;
  const object = after ?? before;
  if (!object || before === after || (before && after && isJsonEqual(omitStatus(before), omitStatus(after)))) return;
  const masked = {
    before: before && toDisplayObject(kind, before),
    after: after && toDisplayObject(kind, after, before),
  };
  const verb = !before ? "create" : !after ? "delete" : isJsonEqual(masked.before, masked.after) ? "adopt" : "change";
  return { verb, title: formatObjectRef(object), ...masked, impacts: getImpacts(kind, before, after) };
}

function describeExternalChange(
  { controller, subject, action: { verb, kind, name, before, after } }: ExternalChange,
): Change {
  const title = `${controller} ${kind} ${name} (for ${formatObjectRef(subject)})`;
  return { verb: verb === "update" ? "change" : verb, title, before, after, impacts: [] };
}

/**
 * Returns the changes to cluster objects, sorted by title, and then the external changes. Status changes are omitted,
 * because they report on the other changes and on actions that a preview does not execute.
 */
export function listChanges({ api, externalChanges }: Simulation): Change[] {
  const clusterChanges = [...api.entries.values()].flatMap((entry) => describeChange(entry) ?? []);
  return [
    ...clusterChanges.sort((a, b) => compareStrings(a.title, b.title)),
    ...externalChanges.map(describeExternalChange),
  ];
}
