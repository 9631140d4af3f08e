/** The status under Portico's CRDs: the fields of both Skiperator releases, and conditions in which `Ready` means serving. */
import { buildKStatus } from "../../../lib/kube/mod.ts";
import type { SkiperatorStatus } from "../api/kinds.ts";
import { getRecordedMesh } from "../resources/mesh/membership.ts";
import type { StatusInput } from "./report.ts";
import { buildSkiperator1Fields } from "./skiperator_1.ts";
import { buildExtraConditions, buildSkiperator2Fields } from "./skiperator_2.ts";

const READINESS_CONDITION_TYPES = ["Ready", "Reconciling", "Stalled"];

export function buildPorticoStatus(input: StatusInput): SkiperatorStatus {
  const { object, object: { status }, outcome: { readiness, progress }, report } = input;
  const isProgressOnly = !report && progress !== undefined;
  if (isProgressOnly) {
    const extraConditions = status?.conditions?.filter(({ type }) => !READINESS_CONDITION_TYPES.includes(type));
    return { ...status, ...progress.fields, ...buildKStatus(object, readiness, extraConditions) };
  }
  return {
    ...buildSkiperator1Fields(input, false),
    ...buildSkiperator2Fields(input, false),
    url: report ? report.fields?.url : status?.url,
    mesh: getRecordedMesh(object),
    pods: status?.pods,
    schemaVersion: status?.schemaVersion,
    ...progress?.fields,
    ...buildKStatus(object, readiness, report && buildExtraConditions(report)),
  };
}
