/** Reads and validates the inputs of a SKIPJob, and resolves them into one plain model. */
import type { HostOwnership } from "../../../lib/host_ownership/mod.ts";
import { type ConfigMap, isDnsLabel, type Namespace } from "../../../lib/kube/mod.ts";
import type { Log, Problem, ReconcileContext } from "../../../lib/mod.ts";
import { throwIfInvalid } from "../../../lib/schema/mod.ts";
import type { JsonRecord } from "../../../lib/util/mod.ts";
import type { SKIPJob } from "../api/kinds.ts";
import { type JobSpec, parseJobSpec, runJobValidation } from "../api/skipjob.ts";
import type { Settings } from "../config/options.ts";
import type { EgressCache } from "../inputs/egress.ts";
import { readGcpIdentity } from "../inputs/gcp.ts";
import { checkIstioIsInstalled } from "../inputs/mesh.ts";
import { resolveOutbound } from "../inputs/outbound.ts";
import { readOwner } from "../inputs/owner.ts";
import { CronJob, Job, type JobModel } from "../resources/job/model.ts";
import { buildMeshAnnotation, checkMeshIsManaged, usesIstioWithChildren } from "../resources/mesh/membership.ts";
import { serviceEntryBuilder } from "../resources/mesh/traffic.ts";
import { hasCopiedLabels } from "../resources/metadata.ts";
import { type Externals, parseExternals } from "../resources/network/externals.ts";
import type { AccessRuleState, NetworkInput } from "../resources/network/model.ts";
import { listPolicyWarnings } from "../resources/network/policy.ts";
import { findAccessRuleErrors } from "../resources/network/validation.ts";
import { findPodErrors, listPodWarnings } from "../resources/pod/validation.ts";
import { readRun } from "./runs.ts";

type InputKind = typeof Namespace | typeof ConfigMap | typeof Job | typeof CronJob | typeof serviceEntryBuilder.kind;

/** The name of a CronJob's Job has a timestamp appended, and the label `app` has the suffix `-skipjob`. */
const MAX_NAME_LENGTH = { scheduled: 52, once: 55 };

export interface JobInputs {
  readonly owner: NetworkInput & Pick<JobModel, "spec" | "gcp" | "livePod" | "run">;
  readonly externals: Externals;
  /** Portico reconciles the SKIPJob for the first time, and its Job or CronJob already exists. */
  readonly isInherited: boolean;
  readonly problems: readonly Problem[];
}

/** The model, and all that the plan needs in addition to the children. */
export interface ResolvedJob extends JobModel {
  readonly accessRules: AccessRuleState;
  /** A merge patch of the SKIPJob's annotations. */
  readonly annotations: JsonRecord;
  readonly problems: readonly Problem[];
}

/** Returns the parsed external hosts. Throws `InvalidInput`. */
function validateJob(owner: NetworkInput & { readonly spec: JobSpec }): Externals {
  const { name, spec } = owner;
  const maxLength = spec.cron ? MAX_NAME_LENGTH.scheduled : MAX_NAME_LENGTH.once;
  const rule = `cannot name a job's container: use at most ${maxLength} characters, no dots`;
  return runJobValidation(() => {
    const nameErrors = isDnsLabel(name) && name.length <= maxLength
      ? []
      : [{ field: "metadata.name", value: name, rule }];
    throwIfInvalid([...nameErrors, ...findPodErrors(owner), ...findAccessRuleErrors(owner)]);
    return parseExternals(owner);
  });
}

/** Throws `InvalidInput`. */
export async function readInputs(
  skipJob: SKIPJob,
  context: ReconcileContext<InputKind, Settings, { readonly log: Log }>,
): Promise<JobInputs> {
  const { cache, options: settings } = context;
  const spec = parseJobSpec(skipJob);
  const isMeshed = usesIstioWithChildren(skipJob, [...cache.listOwned(CronJob), ...cache.listOwned(Job)], settings);
  const base = await readOwner(skipJob, context, { isMeshed });
  const owner = { ...base, spec, app: `${base.name}-skipjob`, mainPort: undefined, extraContainers: [] };
  const externals = validateJob(owner);
  const problems = checkIstioIsInstalled(settings, cache, serviceEntryBuilder.kind);
  const run = readRun(skipJob, spec, cache);
  const liveJobSpec = run.live?.spec ?? cache.get(CronJob, skipJob.metadata)?.spec?.jobTemplate.spec;
  const gcp = await readGcpIdentity(owner, cache, problems);
  return {
    owner: { ...owner, run, gcp, livePod: liveJobSpec?.template.spec },
    externals,
    isInherited: liveJobSpec !== undefined && !hasCopiedLabels(skipJob),
    problems: [...problems, ...run.problems],
  };
}

export function resolveModel(
  { owner, externals, isInherited, problems }: JobInputs,
  context: { readonly cache: EgressCache; readonly hosts: HostOwnership },
): ResolvedJob {
  const outbound = resolveOutbound(owner, externals, isInherited, context);
  const model: JobModel = { ...owner, ...outbound.traffic, routerPeers: [], targetPorts: undefined };
  return {
    ...model,
    accessRules: outbound.accessRules,
    annotations: { ...owner.run.annotations, ...buildMeshAnnotation(owner), ...outbound.annotations },
    problems: [
      ...problems,
      ...outbound.problems,
      ...listPodWarnings(owner),
      ...listPolicyWarnings(model),
      ...checkMeshIsManaged(owner),
    ],
  };
}
