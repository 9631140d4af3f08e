/** The first stage of a reconcile: reads and validates all inputs that belong to the Application itself. */
import {
  type ConfigMap,
  Deployment,
  formatObjectRef,
  type KubeObject,
  type Namespace,
  type Secret,
  Service,
  type ServiceAccount,
  StatefulSet,
} from "../../../lib/kube/mod.ts";
import { type Log, type Problem, type ReconcileContext, StaleCacheError } from "../../../lib/mod.ts";
import type { ApplicationSpec } from "../api/application.ts";
import { Application, canStoreRolloutSettings } from "../api/kinds.ts";
import { belongsTo, isForeign } from "../compat/adoption.ts";
import { ASSUMED_GENERATION, hasGenerationAnnotation, resolveProfile } from "../compat/generation.ts";
import type { Settings } from "../config/options.ts";
import { readGcpIdentity } from "../inputs/gcp.ts";
import { checkIstioIsInstalled } from "../inputs/mesh.ts";
import { readOwner } from "../inputs/owner.ts";
import { type ComparedApplication, isStateful, type LiveWorkload } from "../resources/application/model.ts";
import { hasBeenSynced, usesIstioWithWorkload } from "../resources/mesh/membership.ts";
import { peerAuthenticationBuilder } from "../resources/mesh/traffic.ts";
import { isIgnored } from "../resources/metadata.ts";
import type { PodModel } from "../resources/pod/model.ts";
import { checkAdoption } from "../rollout/adoption.ts";
import { PROBE_ANNOTATION, readRecordedDefaults } from "../rollout/defaults.ts";
import type { DigestResolver } from "../rollout/digests.ts";
import type { DigestResult } from "../rollout/lookup.ts";
import { compareTemplate, type TemplateComparison } from "../rollout/workload.ts";
import { parseApplicationSpec, runValidation } from "./spec.ts";
import { readTokens, type Tokens } from "./tokens.ts";
import { type ValidApplication, validateApplication } from "./validation.ts";

type InputKind =
  | typeof Namespace
  | typeof ConfigMap
  | typeof Application
  | typeof Deployment
  | typeof StatefulSet
  | typeof Service
  | typeof ServiceAccount
  | typeof Secret
  | typeof peerAuthenticationBuilder.kind;

export type ReadContext = ReconcileContext<
  InputKind,
  Settings,
  { readonly log: Log; readonly digests: DigestResolver }
>;

export interface ApplicationInputs {
  readonly app: ValidApplication & ComparedApplication & PodModel;
  readonly comparison: TemplateComparison;
  /** By container, the results of the lookups that were due. */
  readonly digests: ReadonlyMap<string, DigestResult>;
  readonly tokens: Tokens;
  /** Portico reconciles the Application for the first time, and its workload already exists. */
  readonly isInherited: boolean;
  readonly problems: readonly Problem[];
}

interface LiveObjects {
  readonly live: LiveWorkload | undefined;
  readonly service: Service | undefined;
}

/** Returns the workload and the Service that are, or may become, the Application's. Throws if an adoption must wait. */
function readLiveObjects(application: Application, spec: ApplicationSpec, { cache }: ReadContext): LiveObjects {
  const { metadata } = application;
  const filterOwn = <T extends KubeObject>(live: T | undefined): T | undefined =>
    live && belongsTo(live, application) ? live : undefined;
  const deploymentFirst = [cache.get(Deployment, metadata), cache.get(StatefulSet, metadata)];
  const workloads = isStateful({ spec }) ? deploymentFirst.toReversed() : deploymentFirst;
  const service = cache.get(Service, metadata);
  checkAdoption(application, workloads[0], spec.port === undefined ? undefined : service);
  return { live: workloads.map(filterOwn).find(Boolean), service: filterOwn(service) };
}

/** Omits the objects that are being adopted, since they say nothing about how the Application was served. */
function omitForeignObjects(application: Application, { live, service }: LiveObjects): LiveObjects {
  const filterServed = <T extends KubeObject>(object: T | undefined): T | undefined =>
    object && !isForeign(object, application) ? object : undefined;
  return { live: filterServed(live), service: filterServed(service) };
}

function qualifiesForProbe(application: Application, served: LiveObjects): boolean {
  // `kubectl replace` drops the annotation, and a deletion drops the workload's record, so either one is enough.
  if (application.metadata.annotations?.[PROBE_ANNOTATION] || readRecordedDefaults(served.live)?.hasProbe) return true;
  const wasServed = served.live || served.service || hasGenerationAnnotation(application) || hasBeenSynced(application);
  return canStoreRolloutSettings(application) && !wasServed;
}

/** Throws `StaleCacheError` if the spec changed during the lookups, so that a superseded spec is not rolled out. */
async function readDigests(app: ComparedApplication, context: ReadContext): Promise<ReadonlyMap<string, DigestResult>> {
  const { cache, execution, service } = context;
  const lookups = execution.readExternal(() => service.digests.resolveDue(app, cache), undefined);
  const digests = lookups ? await context.runDetached(lookups) : new Map<string, DigestResult>();
  if (cache.get(Application, app)?.metadata.generation !== app.object.metadata.generation) {
    throw new StaleCacheError(`${formatObjectRef(app.object)} has changed`);
  }
  return digests;
}

/** Resolves to `undefined` if the Application is paused. Throws `InvalidInput`. */
export async function readInputs(
  application: Application,
  context: ReadContext,
): Promise<ApplicationInputs | undefined> {
  const { cache, options: settings, config: { minorVersion }, execution } = context;
  const spec = parseApplicationSpec(application);
  const { live, service } = readLiveObjects(application, spec, context);
  const served = omitForeignObjects(application, { live, service });
  const isMeshed = usesIstioWithWorkload(application, served.live, settings);
  const { profile, isAssumed } = runValidation(() => resolveProfile(application, spec, { ...served, isMeshed }));
  if (profile.isPausedByIgnoreLabel && isIgnored(application)) return undefined;

  const owner = await readOwner(application, context, { profile, isMeshed });
  const valid = validateApplication({
    ...owner,
    object: application,
    spec,
    live,
    liveService: service,
    qualifiesForProbe: qualifiesForProbe(application, served),
    isAdopting: live !== served.live,
    app: owner.name,
    mainPort: spec.port,
    extraContainers: spec.extraContainers ?? [],
  }, minorVersion);
  const problems = checkIstioIsInstalled(settings, cache, peerAuthenticationBuilder.kind);
  const gcp = await readGcpIdentity({ ...valid, config: owner.config }, cache, problems);
  const tokens = await readTokens(valid, cache);
  const comparison = compareTemplate({ ...valid, gcp });
  const app = { ...valid, gcp, isTemplateChanged: comparison.isTemplateChanged };
  return {
    app,
    comparison,
    digests: await readDigests(app, context),
    tokens,
    isInherited: live !== undefined && !hasGenerationAnnotation(application),
    problems: [...problems, ...execution.selectOfflineProblems(isAssumed ? [ASSUMED_GENERATION] : [])],
  };
}
