/**
 * The defaults that make a rollout fail no request: a readiness probe, a drain period and resource requests.
 *
 * They depend on flags, the CRD, the cluster's version and LimitRanges, and no change of those may restart a pod. So a
 * workload records the defaults that it has, and takes the current ones only when its pod template changes anyway.
 */
import type * as k8s from "@kubernetes/client-node";
import * as v from "valibot";
import { type BuiltIn, type Kind, parseQuantity, type StringMap } from "../../../lib/kube/mod.ts";
import { defineIndex, type Reader, source } from "../../../lib/mod.ts";
import { getOwn, isRecord, omitIfEmpty } from "../../../lib/util/mod.ts";
import { canStoreRolloutSettings, detectCrdVariant, Routing } from "../api/kinds.ts";
import { parseDrainPeriod } from "../api/rollout.ts";
import {
  getTargetPort,
  isStateful,
  type LiveWorkload,
  type ParsedApplication,
  type RolloutDefaults,
} from "../resources/application/model.ts";
import { readJsonAnnotation } from "../resources/json_annotation.ts";
import type { Container } from "../resources/pod/container.ts";
import type { PodTemplate } from "../resources/pod/template.ts";

export const DEFAULTS_ANNOTATION = "portico/rollout-defaults";
/**
 * Set on an Application that qualifies for the default probe, so that it still does after its workload is deleted. The
 * value is the `schemaVersion` under which it first qualified.
 */
export const PROBE_ANNOTATION = "portico/first-schema-version";
/** The first minor version of Kubernetes in which a container's `sleep` action is enabled. */
export const SLEEP_ACTION_SINCE = 30;

const SKIPERATOR_GRACE_SECONDS = 30;
const PROBE_PERIOD_SECONDS = 2;

const quantities = v.optional(v.record(v.string(), v.string()));
const defaultsSchema = v.object({
  drainSeconds: v.pipe(v.number(), v.integer(), v.minValue(0)),
  hasProbe: v.boolean(),
  keepsSkiperatorValues: v.boolean(),
  requests: quantities,
  limits: quantities,
  limitRangeResources: v.optional(v.array(v.string())),
});

const LimitRange: Kind<BuiltIn<"LimitRange", k8s.V1LimitRange>> = {
  apiVersion: "v1",
  kind: "LimitRange",
  plural: "limitranges",
};
const routingsByTarget = defineIndex(
  Routing,
  ({ metadata, spec }) =>
    [spec?.routes].flat().flatMap((route) => isRecord(route) ? `${metadata.namespace}/${route.targetApp}` : []),
);

/** A change of these needs no reconcile, since they count only at the moment when a rollout starts. */
const IGNORES_UPDATES = { optionalInDiff: true, predicate: () => undefined };
export const DEFAULTS_SOURCES = [
  source(LimitRange, IGNORES_UPDATES),
  source(Routing, { ...IGNORES_UPDATES, optional: true }),
] as const;
export type DefaultsKind = typeof LimitRange | typeof Routing;

/** Returns `undefined` for a workload that has not rolled out since before these defaults existed. */
export function readRecordedDefaults(live: LiveWorkload | undefined): RolloutDefaults | undefined {
  return readJsonAnnotation(live, DEFAULTS_ANNOTATION, defaultsSchema);
}

function receivesRequests({ name, namespace, spec }: ParsedApplication, cache: Reader<DefaultsKind>): boolean {
  return Boolean(spec.ingresses?.length || spec.accessPolicy?.inbound?.rules.length) ||
    cache.find(routingsByTarget, `${namespace}/${name}`).length > 0;
}

/** The resources for which admission gives a container a request, and those that a LimitRange mentions at all. */
function readLimitRanges(
  namespace: string,
  cache: Reader<DefaultsKind>,
): { defaulted: string[]; constrained: string[] } {
  const items = cache.list(LimitRange, namespace).flatMap(({ spec }) => spec?.limits ?? []);
  const listResources = (types: readonly string[]): string[] => {
    const maps = items.filter(({ type }) => types.includes(type))
      .flatMap((item) => [item.defaultRequest, item.default, item.min, item.max]);
    return [...new Set(maps.flatMap((map) => Object.keys(map ?? {})))].sort();
  };
  return { defaulted: listResources(["Container"]), constrained: listResources(["Container", "Pod"]) };
}

/** The defaults for a rollout that starts now. */
export function resolveDefaults(
  app: ParsedApplication,
  minorVersion: number,
  cache: Reader<DefaultsKind>,
): RolloutDefaults {
  const { object, namespace, settings, qualifiesForProbe } = app;
  const { defaulted, constrained } = readLimitRanges(namespace, cache);
  // A value that an unreadable LimitRange forbids would have every pod rejected.
  const omitConstrained = (resources: StringMap = {}): StringMap | undefined =>
    omitIfEmpty(
      Object.fromEntries(
        Object.entries(resources).filter(([name]) => cache.isServed(LimitRange) && !constrained.includes(name)),
      ),
    );
  return {
    drainSeconds: minorVersion >= SLEEP_ACTION_SINCE ? settings.drainPeriod : 0,
    // Skiperator required a port of workers too, so an inherited workload may not listen on it.
    hasProbe: canStoreRolloutSettings(object) &&
      (qualifiesForProbe || receivesRequests(app, cache)),
    keepsSkiperatorValues: detectCrdVariant(object) !== "portico",
    requests: omitConstrained(settings.defaultRequests),
    limits: omitConstrained(settings.defaultLimits),
    limitRangeResources: omitIfEmpty(defaulted),
  };
}

function applyResources(container: Container, defaults: RolloutDefaults | undefined): Container {
  const { requests, limits } = container.resources ?? {};
  // Kubernetes uses a limit as the request, where that is absent.
  const addedRequests = Object.entries(defaults?.requests ?? {})
    .filter(([name]) => (getOwn(requests, name) ?? getOwn(limits, name)) === undefined);
  const addedLimits = Object.entries(defaults?.limits ?? {}).filter(([name]) => getOwn(limits, name) === undefined)
    .map((
      [name, limit],
    ) => [name, parseQuantity(getOwn(requests, name)) > parseQuantity(limit) ? getOwn(requests, name) : limit]);
  if (addedRequests.length + addedLimits.length === 0) return container;
  const resources = {
    requests: omitIfEmpty({ ...Object.fromEntries(addedRequests), ...requests }),
    limits: omitIfEmpty({ ...Object.fromEntries(addedLimits), ...limits }),
  };
  return { ...container, resources };
}

function buildProbe(
  app: ParsedApplication,
  defaults: RolloutDefaults | undefined,
  container: Container,
): Container["readinessProbe"] {
  const { spec } = app;
  const target = getTargetPort(app);
  const isEnabled = (spec.rollout?.defaultProbe ?? defaults?.hasProbe) && !spec.readiness && !isStateful(app);
  if (!isEnabled || target?.protocol !== "TCP" || target.container !== container.name) return undefined;
  return { tcpSocket: { port: target.port }, periodSeconds: PROBE_PERIOD_SECONDS };
}

function getDrainSeconds({ spec }: ParsedApplication, defaults: RolloutDefaults | undefined): number {
  if (spec.rollout?.drainPeriod !== undefined) return parseDrainPeriod(spec.rollout.drainPeriod);
  return spec.port === undefined ? 0 : defaults?.drainSeconds ?? 0;
}

/** Returns the template with `defaults`, and with the values of `spec.rollout`, which take precedence. */
export function applyDefaults(
  app: ParsedApplication,
  template: PodTemplate,
  defaults: RolloutDefaults | undefined,
): PodTemplate {
  const { metadata, spec } = template;
  const seconds = getDrainSeconds(app, defaults);
  const graceSeconds = spec?.terminationGracePeriodSeconds ?? 0;
  const keepsGracePeriod = defaults?.keepsSkiperatorValues && graceSeconds === SKIPERATOR_GRACE_SECONDS &&
    seconds < graceSeconds;
  const completeContainer = (container: Container): Container => ({
    ...applyResources(container, defaults),
    readinessProbe: container.readinessProbe ?? buildProbe(app, defaults, container),
  });
  return {
    metadata: {
      ...metadata,
      annotations: {
        ...metadata?.annotations,
        ...seconds > 0 && app.mesh.buildDrainAnnotations(metadata?.annotations, seconds),
      },
    },
    spec: {
      ...spec,
      containers: (spec?.containers ?? []).map((container) => ({
        ...completeContainer(container),
        lifecycle: seconds > 0 ? { preStop: { sleep: { seconds } } } : undefined,
      })),
      // The kubelet stops a native sidecar only after the other containers have exited, so it needs no hook.
      initContainers: spec?.initContainers?.map(completeContainer),
      terminationGracePeriodSeconds: keepsGracePeriod ? graceSeconds : graceSeconds + seconds,
    },
  };
}
