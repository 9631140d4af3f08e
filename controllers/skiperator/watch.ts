/** What the watch specs of the four controllers have in common. */
import type { Kind, KubeObject } from "../../lib/kube/mod.ts";
import {
  type ChildPolicy,
  type EventMessage,
  type Outcome,
  type OwnedSource,
  type Source,
  source,
  type StatusUpdate,
} from "../../lib/mod.ts";
import { detectCrdVariant, getSpecAndMetadata, type SkiperatorObject } from "./api/kinds.ts";
import { wasCreatedBySkiperator } from "./compat/adoption.ts";
import { DEFAULT_PROFILE } from "./compat/profiles.ts";
import { createOptions, type Settings, validateOptions } from "./config/options.ts";
import { getEnabledBuilders, type ResourceDeclaration } from "./resources/builder.ts";
import { getOwnerKeyFromLabels, isIgnored, isSharedObject } from "./resources/metadata.ts";
import { ROUTER_NAMES, validateRouterOptions } from "./routers/mod.ts";
import { buildStatus, listEvents } from "./status/mod.ts";
import { PAUSED, type Report, type StatusReport } from "./status/report.ts";

export const sharedOptions = {
  options: createOptions(ROUTER_NAMES),
  validateOptions: (settings: Settings): string | undefined =>
    validateRouterOptions(settings) ?? validateOptions(settings),
  getFailureReason: (): string => DEFAULT_PROFILE.reasons.failedWrite,
};

export const upstream = { sharedLease: "skiperator", images: ["skiperator"] };

/** Returns the functions of a watch spec that turn a `Report` into statuses, Events and reasons. */
export function createReporting(defaults: ReportDefaults = {}): {
  getStatuses(object: SkiperatorObject, outcome: Outcome, report: Report | undefined): StatusUpdate[];
  getEvents(report: Report, outcome: Outcome): EventMessage[];
  getFailureReason(report: Report | undefined): string;
} {
  const { builders = [], reasons = DEFAULT_PROFILE.reasons } = defaults;
  return {
    getStatuses: (object, outcome, report) =>
      report === PAUSED
        ? []
        : [{ object, status: buildStatus({ object, outcome, report, defaultBuilders: builders }) }],
    getEvents: (report, outcome) => report === PAUSED ? [] : listEvents(report, outcome),
    getFailureReason: (report) => (report && report !== PAUSED ? report.reasons : reasons).failedWrite,
  };
}

/** The values that apply if a reconcile throws, and so has no report. */
type ReportDefaults = Partial<Pick<StatusReport, "builders" | "reasons">>;

export function createPrimarySource<K extends Kind<SkiperatorObject>>(kind: K): Source<K> {
  return source<SkiperatorObject, K>(kind, {
    patched: true,
    statusWritten: true,
    // A change of an error's message must not enqueue the object, or retries would lose their back-off.
    predicate: (object) => [
      getSpecAndMetadata(object),
      (object.status?.application ?? object.status?.summary)?.status,
      detectCrdVariant(object),
    ],
  });
}

/** Returns the source for `builders`, which all have one kind. The options of an earlier builder take precedence. */
function mergeSources<K extends Kind>(
  kind: K,
  builders: readonly ResourceDeclaration[],
  ownerKind: string,
  settings: Settings,
): OwnedSource<K> {
  const options = builders.map(({ watch }) => watch?.(settings) ?? {});
  const additionalNamespaces = options.flatMap(({ additionalNamespaces = [] }) => additionalNamespaces);
  // A tenant can set labels too, so they identify an owner only in the administrator's namespaces.
  const getOwnerKey = (live: KubeObject): string | undefined =>
    additionalNamespaces.includes(live.metadata.namespace ?? "") ? getOwnerKeyFromLabels(live, ownerKind) : undefined;
  const policy: ChildPolicy = {
    isIgnored,
    prunesWithoutAppliedHash: true,
    exclusiveFields: [["spec"]],
    canAdopt: (live, owner) => isSharedObject(live) || wasCreatedBySkiperator(live, ownerKind, owner),
    ...additionalNamespaces.length > 0 && { getOwnerKey },
  };
  return {
    ...options.reduceRight((merged, earlier) => ({ ...merged, predicate: getSpecAndMetadata, ...earlier }), {}),
    optional: options.every(({ optional }) => optional),
    additionalNamespaces,
    kind,
    policy: builders.reduceRight((merged, builder) => ({ ...merged, ...builder.policy?.(settings) }), policy),
  };
}

/** Returns one source for each kind among the enabled `builders` of an owner of `ownerKind`. */
export function getOwnedSources<B extends ResourceDeclaration>(
  builders: readonly B[],
  ownerKind: string,
  settings: Settings,
): OwnedSource<B["kind"]>[] {
  const buildersByKind = Map.groupBy(getEnabledBuilders(builders, settings), ({ kind }): B["kind"] => kind);
  return Array.from(buildersByKind, ([kind, sameKind]) => mergeSources(kind, sameKind, ownerKind, settings));
}
