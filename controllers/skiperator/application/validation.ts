/** Validates a whole Application before any object is built, so that invalid input changes nothing in the cluster. */
import { Deployment, isDnsLabel, RELAXED_SERVICE_NAMES_MINOR_VERSION, StatefulSet } from "../../../lib/kube/mod.ts";
import {
  createFieldError,
  type FieldError,
  parseDuration,
  throwIfInvalid,
  validateLabel,
} from "../../../lib/schema/mod.ts";
import { isRecord } from "../../../lib/util/mod.ts";
import type { ApplicationSpec } from "../api/application.ts";
import type { HostEntry } from "../api/hosts.ts";
import { parseDrainPeriod } from "../api/rollout.ts";
import { getCredentials } from "../resources/application/digdir.ts";
import { isStateful, type ParsedApplication, type Replicas } from "../resources/application/model.ts";
import { LABELLED_KINDS, normalizeLabelKind } from "../resources/metadata.ts";
import { type Externals, parseExternals } from "../resources/network/externals.ts";
import { findAccessRuleErrors } from "../resources/network/validation.ts";
import { GCP_MOUNT } from "../resources/pod/gcp.ts";
import { findDuplicates, findPodErrors } from "../resources/pod/validation.ts";
import { TMP_MOUNT } from "../resources/pod/volumes.ts";
import { SLEEP_ACTION_SINCE } from "../rollout/defaults.ts";
import { parseHostEntries, requireMeshForStandard, type Retries } from "../routers/mod.ts";
import { parseReplicas } from "./replicas.ts";
import { runValidation } from "./spec.ts";

const DEFAULT_ATTEMPTS = 2;

/** An Application that has passed validation, with the values that validation parsed. */
export interface ValidApplication extends ParsedApplication {
  readonly replicas: Replicas;
  readonly hostEntries: readonly HostEntry[];
  readonly parsedExternals: Externals;
  readonly retries: Retries | undefined;
}

function* findRolloutErrors({ spec }: ParsedApplication, minorVersion: number): Generator<FieldError> {
  const { servicePort, additionalPorts, rollout: { drainPeriod = "0" } = {} } = spec;
  if (minorVersion < SLEEP_ACTION_SINCE && parseDrainPeriod(drainPeriod) > 0) {
    yield {
      field: "spec.rollout.drainPeriod",
      value: drainPeriod,
      rule: `needs Kubernetes 1.${SLEEP_ACTION_SINCE} or later`,
    };
  }
  if (additionalPorts?.some(({ port }) => port === servicePort && port !== spec.port)) {
    yield { field: "spec.servicePort", value: servicePort, rule: "is already in use under additionalPorts" };
  }
}

function* findNameErrors({ name, spec, liveService }: ParsedApplication, minorVersion: number): Generator<FieldError> {
  const mayStartWithDigit = liveService !== undefined || minorVersion >= RELAXED_SERVICE_NAMES_MINOR_VERSION;
  const createError = (rule: string): FieldError => ({ field: "metadata.name", value: name, rule });
  if (!isDnsLabel(name)) yield createError("cannot name a Service: use at most 63 characters, no dots");
  else if (/^\d/.test(name) && spec.port !== undefined && !mayStartWithDigit) {
    yield createError(
      `cannot name a Service: before Kubernetes 1.${RELAXED_SERVICE_NAMES_MINOR_VERSION} it must start with a letter`,
    );
  }
  // Each pod has a label whose value is the name followed by a hash.
  if (isStateful({ spec }) && name.length > 52) {
    yield createError("cannot name a StatefulSet: use at most 52 characters");
  }
}

function* findStatefulErrors({ object, spec, live }: ParsedApplication): Generator<FieldError> {
  const desiredKind = isStateful({ spec }) ? StatefulSet.kind : Deployment.kind;
  const liveKind = live?.kind ?? object.status?.applicationKind;
  if (liveKind && liveKind !== desiredKind) {
    yield {
      field: "spec.stateful.enabled",
      rule: `cannot change, and the Application has a ${liveKind}. Delete it, and create it again`,
    };
  }
  if (!spec.stateful?.enabled) return;
  const claims = spec.stateful.volumeClaimTemplates ?? [];
  if (claims.length === 0) yield { field: "spec.stateful.volumeClaimTemplates", rule: "needs at least one entry" };
  yield* findDuplicates(claims.map(({ name }, i) => [`spec.stateful.volumeClaimTemplates[${i}].name`, name]), [
    TMP_MOUNT.name,
    GCP_MOUNT.name,
  ]);
  yield* findDuplicates(
    claims.map(({ mountPath }, i) => [`spec.stateful.volumeClaimTemplates[${i}].mountPath`, mountPath]),
    [
      TMP_MOUNT.mountPath,
    ],
  );
  if (isRecord(spec.replicas)) {
    yield { field: "spec.replicas", rule: "must be a number, since a StatefulSet is not autoscaled" };
  }
  if (spec.strategy?.type === "Recreate") {
    yield { field: "spec.strategy.type", value: "Recreate", rule: "cannot be used with a StatefulSet" };
  }
}

function* findLabelErrors({ resourceLabels = {} }: ApplicationSpec): Generator<FieldError> {
  for (const [kind, value] of Object.entries(resourceLabels)) {
    const rule = Object.entries(value).map(([key, string]) => validateLabel(key, string)).find(Boolean);
    if (rule && LABELLED_KINDS.includes(normalizeLabelKind(kind))) {
      yield { field: `spec.resourceLabels.${kind}`, value, rule };
    }
  }
}

/**
 * Returns the duration in protobuf's JSON format, which Istio requires, with millisecond precision. Throws
 * `InvalidInput`.
 */
function formatTimeout(duration: string): string {
  const field = "spec.istioSettings.retries.perTryTimeout";
  let ms: number;
  try {
    ms = parseDuration(duration.trim());
  } catch {
    throw createFieldError(field, duration, "is not a duration such as 500ms or 2s");
  }
  if (ms < 1 || !Number.isInteger(ms)) {
    throw createFieldError(field, duration, "is not an integer number of milliseconds, from 1ms");
  }
  return `${ms % 1000 === 0 ? ms / 1000 : (ms / 1000).toFixed(3)}s`;
}

function parseRetries({ istioSettings: { retries } }: ApplicationSpec): Retries | undefined {
  if (!retries) return undefined;
  const { attempts = DEFAULT_ATTEMPTS, perTryTimeout, retryOnHttpResponseCodes: codes = [] } = retries;
  return { attempts, perTryTimeout: perTryTimeout ? formatTimeout(perTryTimeout) : undefined, codes };
}

/** Returns `app` with its parsed values. It is pure, so `run`, `render` and `diff` agree. Throws `InvalidInput`. */
export function validateApplication(app: ParsedApplication, minorVersion: number): ValidApplication {
  const { spec, profile } = app;
  const reservedPaths = [...getCredentials(app), ...isStateful(app) ? spec.stateful?.volumeClaimTemplates ?? [] : []];
  return runValidation(() => {
    throwIfInvalid([
      ...findNameErrors(app, minorVersion),
      ...findRolloutErrors(app, minorVersion),
      ...findStatefulErrors(app),
      ...findPodErrors(app, reservedPaths.map(({ mountPath }) => mountPath)),
      ...findAccessRuleErrors(app),
      ...findLabelErrors(spec),
    ]);
    const hostEntries = parseHostEntries(spec.ingresses ?? [], "spec.ingresses", app);
    if (hostEntries.length > 0) requireMeshForStandard(app, spec.routingProvider);
    const replicas = parseReplicas(spec.replicas ?? (isStateful(app) ? 1 : undefined), profile);
    return { ...app, hostEntries, replicas, parsedExternals: parseExternals(app), retries: parseRetries(spec) };
  });
}
