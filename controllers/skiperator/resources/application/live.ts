/** Reads an Application's existing workload, and computes the fingerprints that are stored on it. */
import { sha256, toCanonicalJson } from "../../../../lib/util/mod.ts";
import { omitNewDefaults } from "../../api/application.ts";
import type { Container } from "../pod/container.ts";
import type { ParsedApplication } from "./model.ts";

export const computeFingerprint = (value: unknown): string => sha256(toCanonicalJson(value)).slice(0, 16);
export const getSpecFingerprint = ({ object }: ParsedApplication): string =>
  computeFingerprint(omitNewDefaults(object.spec));
export const getWorkloadAnnotation = ({ live }: ParsedApplication, key: string): string | undefined =>
  live?.metadata.annotations?.[key];

export function findLiveContainer(
  { live }: ParsedApplication,
  name: string,
): { list: string; container: Container } | undefined {
  for (const list of ["containers", "initContainers"] as const) {
    const container = live?.spec?.template.spec?.[list]?.find((container) => container.name === name);
    if (container) return { list, container };
  }
}
