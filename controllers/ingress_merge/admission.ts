/** Excludes from a result the routes that would lose their access restrictions or break the routes of other sources. */
import { invalid, type Problem, warning } from "../../lib/mod.ts";
import { getOwn, quote } from "../../lib/util/mod.ts";
import type { Config } from "./config.ts";
import type { Bucket } from "./placement.ts";
import { findMissingAnnotations } from "./protection.ts";
import { getRouteKey, splitRules } from "./rules.ts";
import { getPaths, getRoutes, type Path, type Rule, type Source } from "./source.ts";
import { ALB_PREFIX, resolveTarget, type Target } from "./target.ts";

const MAX_ALB_PATH_LENGTH = 128;
const REMEDIATION = "Put the same in key annotations of the ConfigMap, or give the Ingress a group of its own";

/**
 * Returns why the target's ingress controller rejects the path, or `undefined` if it accepts it. One rejected path
 * stops all updates of the load balancer.
 */
function getPathRejection({ path = "", pathType, backend }: Path, { controller }: Target): string | undefined {
  if (controller !== "alb" && controller !== "gce") return undefined;
  const messagePrefix = `Path ${quote(path)} in spec.rules would stop all updates of the shared load balancer`;
  if (pathType !== "ImplementationSpecific" && (controller === "alb" ? /[*?]/ : /\*/).test(path)) {
    return `${messagePrefix}: a wildcard needs pathType ImplementationSpecific, not ${pathType}`;
  }
  if (!backend.service) return `${messagePrefix}: its backend is not a Service`;
  const isTooLong = controller === "alb" && path.length > MAX_ALB_PATH_LENGTH;
  return isTooLong ? `${messagePrefix}: it has more than ${MAX_ALB_PATH_LENGTH} characters` : undefined;
}

/**
 * Returns the annotation keys of the ALB actions that the source's paths use and that the result either does not define
 * or defines differently. `missingKeys` has the source's annotations that differ in the result.
 */
function findMissingActions({ rules }: Source, missingKeys: readonly string[], { annotations }: Target): string[] {
  const used = rules.flatMap(getPaths).flatMap(({ backend: { service } }) =>
    service?.port?.name === "use-annotation" ? [`${ALB_PREFIX}actions.${service.name}`] : []
  );
  return [...new Set(used)].filter((key) => getOwn(annotations, key) === undefined || missingKeys.includes(key));
}

interface AdmissionDecision {
  readonly isUnprotected: boolean;
  /** The problems that prevent a candidate from joining a result. */
  readonly blockers: readonly Problem[];
  readonly warnings: readonly Problem[];
}

function evaluateSource(source: Source, target: Target, isMember: boolean): AdmissionDecision {
  if (source.isRetained) return { isUnprotected: false, blockers: [], warnings: [] };
  const { limiting, others } = findMissingAnnotations(source.ingress, target.annotations);
  const actions = findMissingActions(source, others, target);
  const ignored = others.filter((key) => !actions.includes(key));
  const rejection = source.rules.flatMap(getPaths).map((path) => getPathRejection(path, target)).find(Boolean);
  const blockers: Problem[] = [];
  const addBlocker = (reason: string, cause: string, memberConsequence: string): void => {
    const message = `${cause}. ${isMember ? memberConsequence : "Until then the Ingress is not merged"}`;
    blockers.push((isMember ? warning : invalid)(reason, message, source.ingress));
  };
  if (limiting.length > 0) {
    const cause = `The result lacks ${limiting.join(", ")}, with which this Ingress limits access. ${REMEDIATION}`;
    addBlocker("ProtectionMissing", cause, "Until then its merged paths are served without that, and new ones wait");
  }
  if (actions.length > 0) {
    const cause = `The result lacks ${actions.join(", ")}, which spec.rules uses. ${REMEDIATION}`;
    addBlocker("ActionMissing", cause, "Until then those paths do not get that action");
  }
  if (rejection) {
    addBlocker("PathRefused", `${rejection}. Correct it`, "Until then no such path is added to the result");
  }
  const ignoredMessage = `The result lacks ${
    ignored.join(", ")
  }, since a source's annotations are not merged. ${REMEDIATION}`;
  const warnings = ignored.length > 0 ? [warning("AnnotationIgnored", ignoredMessage, source.ingress)] : [];
  return { isUnprotected: limiting.length > 0, blockers, warnings };
}

/**
 * Returns `bucket` without the inadmissible paths of its members, and appends to `problems`. A path that the live
 * result already has is never removed.
 */
function filterMemberRoutes(bucket: Bucket, config: Config, problems: Problem[]): Bucket {
  const target = resolveTarget(config, bucket.live);
  let liveRouteKeys: Set<string> | undefined;
  const isServed = (rule: Rule): boolean =>
    (liveRouteKeys ??= new Set(splitRules(getRoutes(bucket.live).rules).map(getRouteKey))).has(getRouteKey(rule));
  const sources = bucket.sources.map((source) => {
    const { isUnprotected, blockers, warnings } = evaluateSource(source, target, true);
    problems.push(...blockers, ...warnings);
    if (blockers.length === 0) return source;
    const isAdmissible = (rule: Rule): boolean =>
      !isUnprotected && !getPaths(rule).some((path) => getPathRejection(path, target));
    // An excluded path is replaced by a rule with only its host, because a member without rules could empty the result.
    const rules = splitRules(source.rules).map((rule) =>
      isServed(rule) || isAdmissible(rule) ? rule : { host: rule.host }
    );
    return { ...source, rules };
  });
  return { ...bucket, sources };
}

/**
 * Returns the `existing` buckets without inadmissible paths, the `candidates` that may join a result, and the problems.
 */
export function admitSources(
  existing: readonly Bucket[],
  candidates: readonly Source[],
  config: Config,
): { buckets: Bucket[]; candidates: Source[]; problems: Problem[] } {
  const problems: Problem[] = [];
  const buckets = existing.map((bucket) => filterMemberRoutes(bucket, config, problems));
  // A candidate can be assigned to a new result, which has only the ConfigMap's annotations.
  const target = { ...resolveTarget(config, existing[0]?.live), annotations: config.annotations ?? {} };
  const admitted = candidates.filter((source) => {
    const { blockers, warnings } = evaluateSource(source, target, false);
    problems.push(...blockers.length > 0 ? blockers : warnings);
    return blockers.length === 0;
  });
  return { buckets, candidates: admitted, problems };
}
