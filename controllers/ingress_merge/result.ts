/** Builds the result Ingress of one bucket. */
import { getAppliedHash, Ingress, type ObjectRef } from "../../lib/kube/mod.ts";
import type { Desired, Problem } from "../../lib/mod.ts";
import { omitIfEmpty } from "../../lib/util/mod.ts";
import { FROM_CONFIG, MERGED_SOLVERS, RESULT, SOURCE_CLASS, SUSPENDED_ROUTES } from "./annotations.ts";
import type { Config } from "./config.ts";
import type { Bucket } from "./placement.ts";
import { buildRules } from "./precedence.ts";
import { buildMemberAnnotations } from "./member_records.ts";
import { listSolvers, preserveChallenges } from "./rules.ts";
import type { Backend } from "./source.ts";
import { serializeSuspendedRoutes } from "./suspension.ts";
import { resolveTarget } from "./target.ts";
import { buildTlsEntries } from "./tls.ts";

export interface MergedResult {
  readonly bucket: Bucket;
  readonly result: Desired<Ingress>;
  /** The warnings about paths that are omitted or whose priority is not applied. */
  readonly problems: readonly Problem[];
}

/**
 * Returns the result's default backend. A source's backend is used only if `usesSourceBackend` is set, because it would
 * receive the unmatched requests of all other sources.
 */
function selectDefaultBackend({ sources }: Bucket, { backend, usesSourceBackend }: Config): Backend | undefined {
  const sourceBackends = usesSourceBackend ? sources.flatMap(({ defaultBackend }) => defaultBackend ?? []) : [];
  return backend ?? (sourceBackends.length === 1 ? sourceBackends[0] : undefined);
}

/** Returns the desired result for `bucket`, or `undefined` if it would have no routes, which the API server rejects. */
export function buildResult(
  bucket: Bucket,
  config: Config,
  group: ObjectRef,
  sourceClass: string,
): MergedResult | undefined {
  const { name, live, sources, dangling = [] } = bucket;
  const existing = sources.filter(({ isRetained }) => !isRetained);
  // An upstream controller's result that has no existing source is a leftover, and is not adopted.
  if (existing.length === 0 && live && getAppliedHash(live) === undefined) return undefined;
  const { rules, problems } = buildRules(sources, resolveTarget(config, live), live);
  const defaultBackend = selectDefaultBackend(bucket, config);
  if (sources.length === 0 || (rules.length === 0 && !defaultBackend)) return undefined;
  const { apiVersion, kind } = Ingress;
  const [suspended, solvers] = [serializeSuspendedRoutes(existing), listSolvers(rules).join()];
  // A self-reference prevents the garbage collector from deleting the result, and its retained routes, with its last
  // source.
  const needsSelfReference = live && existing.length < sources.length && existing.length + dangling.length > 0;
  const selfReference = needsSelfReference ? [{ apiVersion, kind, name, uid: live.metadata.uid }] : [];
  const metadata = {
    namespace: group.namespace,
    name,
    labels: omitIfEmpty(config.labels),
    annotations: {
      ...config.annotations,
      [FROM_CONFIG]: group.name,
      [RESULT]: "true",
      [SOURCE_CLASS]: sourceClass,
      ...buildMemberAnnotations(sources),
      ...suspended && { [SUSPENDED_ROUTES]: suspended },
      ...solvers && { [MERGED_SOLVERS]: solvers },
    },
    ownerReferences: [
      ...existing.map(({ name, ingress }) => ({ apiVersion, kind, name, uid: ingress.metadata.uid })),
      ...dangling,
      ...selfReference,
      ...live?.metadata.ownerReferences?.filter((owner) => owner.kind !== kind) ?? [],
    ],
  };
  const spec = {
    ingressClassName: config.ingressClassName,
    defaultBackend,
    tls: omitIfEmpty(buildTlsEntries(bucket, config)),
    rules: omitIfEmpty(preserveChallenges(rules, live)),
  };
  return { bucket, result: { metadata, spec }, problems };
}
