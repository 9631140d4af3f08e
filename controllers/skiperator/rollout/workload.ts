/**
 * Resolves an Application's stable workload. It keeps what it must from the existing one, so that pods restart only on
 * an edit.
 */
import type { StringMap } from "../../../lib/kube/mod.ts";
import type { EventMessage, Problem } from "../../../lib/mod.ts";
import { type JsonRecord, toCanonicalJson } from "../../../lib/util/mod.ts";
import { MERGED_METRICS } from "../api/pod.ts";
import {
  buildDeferralAnnotations,
  buildDeferralWarning,
  isInheritedWorkload,
  wasDeferred,
} from "../compat/inherited_template.ts";
import { buildKeptMetricsAnnotation, hasKeptMetrics, keepsMergedMetrics } from "../compat/merged_metrics.ts";
import { checkSelectedLabels, getSelectedLabels } from "../compat/selector.ts";
import { getCredentials } from "../resources/application/digdir.ts";
import type {
  ComparedApplication,
  ParsedApplication,
  Replicas,
  RolloutDefaults,
  Workload,
} from "../resources/application/model.ts";
import { resolveClaims } from "../resources/application/volume_claims.ts";
import { buildMeshAnnotation } from "../resources/mesh/membership.ts";
import { buildAppSelector, NO_PRUNE } from "../resources/metadata.ts";
import { getScrapeMode, type PodModel } from "../resources/pod/model.ts";
import {
  buildPodTemplate,
  buildScrapeAnnotations,
  getTopologyKeys,
  listImages,
  type PodTemplate,
  setImages,
} from "../resources/pod/template.ts";
import { applyDefaults, DEFAULTS_ANNOTATION, readRecordedDefaults } from "./defaults.ts";
import { chooseImages, getRetainedImage } from "./images.ts";
import type { DigestResult, PendingLookup } from "./lookup.ts";
import {
  buildBaselinePatch,
  computeTemplateHash,
  getRecordedHash,
  isTemplateChanged,
  LOOKUP_PENDING,
  TEMPLATE_HASH_ANNOTATION,
} from "./template_hash.ts";

function buildPodAnnotations(app: ParsedApplication, isMerged: boolean): StringMap {
  const { spec, profile, mesh } = app;
  return {
    ...NO_PRUNE,
    "prometheus.io/scrape": "true",
    ...profile.getPodAnnotations(isMerged && !spec.prometheus),
    ...(isMerged || !mesh.enforcesPolicies) && buildScrapeAnnotations(app),
    ...spec.podSettings?.annotations,
    ...profile.hasStandardLabels && NO_PRUNE,
  };
}

/** Returns the pod template with the images of the spec, without digests and without rollout defaults. */
function buildBaseTemplate(app: ParsedApplication & PodModel, keepsMetrics: boolean): PodTemplate {
  const { live, cluster } = app;
  const isMerged = keepsMetrics || getScrapeMode(app) === "merged";
  return buildPodTemplate(app, {
    labels: getSelectedLabels(live),
    annotations: buildPodAnnotations(app, isMerged),
    restartPolicy: "Always",
    pullPolicy: cluster.usesLocalImages ? "Never" : "Always",
    sidecarPorts: isMerged ? [MERGED_METRICS] : [],
    bindsLowPorts: true,
    credentials: getCredentials(app),
    claimMounts: resolveClaims(app).mounts,
    topologyKeys: getTopologyKeys(live?.spec?.template.spec),
  });
}

export interface TemplateComparison {
  readonly base: PodTemplate;
  /** `base` with the defaults that the workload has now. `hash` is its fingerprint. */
  readonly candidate: PodTemplate;
  readonly hash: string;
  readonly keepsMetrics: boolean;
  readonly isTemplateChanged: boolean;
}

/**
 * Returns the comparison of the spec's pod template with the one last applied. Digests and new defaults do not count as
 * a change.
 */
export function compareTemplate(app: ParsedApplication & PodModel): TemplateComparison {
  const compare = (keepsMetrics: boolean): TemplateComparison => {
    const base = buildBaseTemplate(app, keepsMetrics);
    const candidate = applyDefaults(app, base, readRecordedDefaults(app.live));
    const hash = computeTemplateHash(candidate, getRecordedHash(app));
    return { base, candidate, hash, keepsMetrics, isTemplateChanged: isTemplateChanged(app, candidate, hash) };
  };
  const kept = hasKeptMetrics(app) ? compare(true) : undefined;
  return kept && !kept.isTemplateChanged ? kept : compare(keepsMergedMetrics(app));
}

/** The stable workload, and what its resolution has to report. */
export interface Rollout {
  readonly workload: Workload;
  readonly pendingLookups: readonly PendingLookup[];
  /** A merge patch of the Application's annotations. */
  readonly ownerAnnotations: JsonRecord;
  /** The Events to record once the workload has been written. */
  readonly events: readonly EventMessage[];
  readonly warnings: readonly Problem[];
}

/**
 * Returns the stable workload. `digests` is keyed by container name. `resolveDefaults` is called only if a rollout
 * starts.
 */
export function resolveRollout(
  app: ComparedApplication & PodModel & { readonly replicas: Replicas },
  comparison: TemplateComparison,
  digests: ReadonlyMap<string, DigestResult>,
  resolveDefaults: () => RolloutDefaults,
): Rollout {
  const { name, live, replicas } = app;
  const { base, candidate, keepsMetrics } = comparison;
  const { images, pending, annotations, events } = chooseImages(app, digests);
  const keepsImages = (): boolean =>
    listImages(app).every((container) => getRetainedImage(app, container) === images.get(container.name));
  const deferral = isInheritedWorkload(app) && keepsImages()
    ? buildDeferralAnnotations(app, setImages(candidate, images))
    : undefined;
  const startsRollout = !deferral && (app.isTemplateChanged || wasDeferred(app));
  const defaults = startsRollout ? resolveDefaults() : readRecordedDefaults(live);
  const template = startsRollout ? applyDefaults(app, base, defaults) : candidate;
  const hash = pending.length > 0 ? LOOKUP_PENDING : startsRollout ? computeTemplateHash(template) : comparison.hash;
  const delays = pending.filter(({ delaysRollout }) => delaysRollout).map(({ retryInMs }) => retryInMs);
  return {
    workload: {
      name,
      live,
      replicas,
      template: setImages(template, images),
      selector: live?.spec?.selector ?? buildAppSelector(app.app),
      defaults,
      annotations: {
        ...annotations,
        ...deferral,
        ...buildMeshAnnotation(app),
        ...keepsMetrics && buildKeptMetricsAnnotation(app),
        ...defaults && { [DEFAULTS_ANNOTATION]: toCanonicalJson(defaults), [TEMPLATE_HASH_ANNOTATION]: hash },
      },
      isTemplateChanged: startsRollout,
      isDeferred: deferral !== undefined,
      delayMs: delays.length > 0 ? Math.min(...delays) : undefined,
    },
    pendingLookups: pending,
    ownerAnnotations: buildBaselinePatch(app, defaults ? undefined : hash),
    events,
    warnings: [
      ...checkSelectedLabels(app, getSelectedLabels(live)),
      ...deferral ? [buildDeferralWarning(app)] : [],
      ...resolveClaims(app).warnings,
      ...pending.map(({ problem }) => problem),
    ],
  };
}
