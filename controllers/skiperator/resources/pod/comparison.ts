/**
 * Compares a built object with the stored one, to which the API server has added defaults and normalized quantities.
 */
import { normalizeQuantity, type StringMap } from "../../../../lib/kube/mod.ts";
import { podAdditions } from "../../../../lib/mod.ts";
import { getOwn, isJsonEqual, isRecord, type JsonRecord, omitIfEmpty } from "../../../../lib/util/mod.ts";
import type { Settings } from "../../config/options.ts";
import type { Container } from "./container.ts";
import type { PodTemplate } from "./template.ts";

/** By field name, the default values that the API server adds. */
const DEFAULTS: JsonRecord = {
  timeoutSeconds: 1,
  periodSeconds: 10,
  successThreshold: 1,
  failureThreshold: 3,
  divisor: "0",
  volumeMode: "Filesystem",
  apiVersion: "v1",
  kind: "PersistentVolumeClaim",
  status: { phase: "Pending" },
};

/** Returns `template` with one notation for the requests and limits of its containers. */
export function normalizeQuantities({ metadata, spec }: PodTemplate): PodTemplate {
  const normalizeMap = (quantities: StringMap | undefined): StringMap | undefined =>
    quantities && Object.fromEntries(Object.entries(quantities).map(([key, item]) => [key, normalizeQuantity(item)]));
  const normalizeContainer = ({ resources, ...container }: Container): Container => ({
    ...container,
    resources: resources &&
      { ...resources, requests: normalizeMap(resources.requests), limits: normalizeMap(resources.limits) },
  });
  const containers = spec?.containers.map(normalizeContainer) ?? [];
  return { metadata, spec: { ...spec, containers, initContainers: spec?.initContainers?.map(normalizeContainer) } };
}

function normalizeValue(value: unknown, field = ""): unknown {
  if (Array.isArray(value)) return omitIfEmpty(value.map((item) => normalizeValue(item)));
  if (!isRecord(value)) return value === "" || value === null ? undefined : value;
  const isQuantities = field === "limits" || field === "requests";
  const entries = Object.entries(value).filter(([key, item]) => !isJsonEqual(getOwn(DEFAULTS, key), item))
    .map((
      [key, item],
    ) => [key, isQuantities || key === "divisor" ? normalizeQuantity(item) : normalizeValue(item, key)]);
  return omitIfEmpty(Object.fromEntries(entries.filter(([, item]) => item !== undefined)));
}

export function isEquivalent(built: unknown, stored: unknown): boolean {
  return isJsonEqual(normalizeValue(built), normalizeValue(stored));
}

/** Returns the template without the annotations and variables that other programs may add. */
export function omitAdditions({ metadata, spec }: PodTemplate, settings: Settings): PodTemplate {
  const annotations = Object.entries(metadata?.annotations ?? {}).filter(([key]) =>
    !podAdditions.hasAnnotation(key, settings)
  );
  const containers = (spec?.containers ?? []).map(({ env = [], ...container }) => (
    { ...container, env: env.filter(({ name }) => !podAdditions.hasVariable(name, settings)) }
  ));
  return {
    metadata: { labels: metadata?.labels, annotations: Object.fromEntries(annotations) },
    spec: { ...spec, containers },
  };
}

/** Returns the template without its labels and volume names, in which the releases of Skiperator 2 differ. */
export function omitNames({ metadata, spec }: PodTemplate): PodTemplate {
  const numbers = new Map(spec?.volumes?.map(({ name }, index) => [name, String(index)]));
  const replaceName = <T extends { readonly name: string }>(item: T): T => ({
    ...item,
    name: numbers.get(item.name) ?? item.name,
  });
  const renameMounts = (container: Container): Container => ({
    ...container,
    volumeMounts: container.volumeMounts?.map(replaceName),
  });
  const containers = spec?.containers.map(renameMounts) ?? [];
  return {
    metadata: { annotations: metadata?.annotations },
    spec: {
      ...spec,
      containers,
      initContainers: spec?.initContainers?.map(renameMounts),
      volumes: spec?.volumes?.map(replaceName),
    },
  };
}
