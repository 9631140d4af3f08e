/** Builds the labels and annotations of generated objects and of their owners. */
import {
  getControllerRef,
  getObjectKey,
  type KubeObject,
  type OwnerReference,
  type StringMap,
} from "../../../lib/kube/mod.ts";
import type { ObjectPatch } from "../../../lib/mod.ts";
import { compareStrings, getOwn, type JsonRecord, omitIfEmpty } from "../../../lib/util/mod.ts";
import { Application, GROUP, SKIPJob } from "../api/kinds.ts";
import type { LabelFields } from "../api/pod.ts";
import type { Owner } from "./owner.ts";

export const LABEL_PREFIX = `${GROUP}/`;
export const CONTROLLER_LABEL = `${LABEL_PREFIX}controller`;
export const JOB_NAME_LABEL = `${LABEL_PREFIX}skipjobName`;
export const APP_LABEL = "application.skiperator.no/app";
export const VERSION_LABEL = "app.kubernetes.io/version";
export const MANAGED_BY = { "app.kubernetes.io/managed-by": "skiperator" };
export const NO_PRUNE = { "argocd.argoproj.io/sync-options": "Prune=false" };

const IGNORE_LABEL = `${LABEL_PREFIX}ignore`;
const COPIED_LABELS = "portico/copied-labels";

/** By owner kind, the keys of the labels that contain the owner's name and namespace. */
const OWNER_LABELS: Readonly<Record<string, readonly [name: string, namespace: string]>> = {
  Application: ["application.skiperator.no/app-name", "application.skiperator.no/app-namespace"],
  Routing: [`${LABEL_PREFIX}routing-name`, `${LABEL_PREFIX}source-namespace`],
};

/** Returns the labels that identify the owner of a child in another namespace, which an owner reference cannot do. */
export function buildOwnerLabels({ kind, metadata: { name, namespace = "" } }: KubeObject): StringMap {
  const [nameLabel, namespaceLabel] = getOwn(OWNER_LABELS, kind) ?? [];
  return { ...MANAGED_BY, ...nameLabel && namespaceLabel && { [nameLabel]: name, [namespaceLabel]: namespace } };
}

/** Returns the `namespace/name` of the owner of `kind` that the object's labels name, or `undefined`. */
export function getOwnerKeyFromLabels({ metadata: { labels } }: KubeObject, kind: string): string | undefined {
  const [name, namespace] = getOwn(OWNER_LABELS, kind)?.map((key) => labels?.[key]) ?? [];
  return name && namespace ? getObjectKey({ namespace, name }) : undefined;
}

export function buildStandardLabels(owner: KubeObject): StringMap {
  const { kind, metadata: { name } } = owner;
  return {
    "app.kubernetes.io/name": name,
    [CONTROLLER_LABEL]: kind.toLowerCase(),
    ...buildOwnerLabels(owner),
    ...kind === Application.kind && { [APP_LABEL]: name },
    ...kind === SKIPJob.kind && { [`${LABEL_PREFIX}skipjob`]: "true", [JOB_NAME_LABEL]: name },
  };
}

export function isManagedBySkiperator({ metadata: { labels } }: KubeObject): boolean {
  return Object.entries(MANAGED_BY).every(([key, value]) => labels?.[key] === value);
}

export function isIgnored({ metadata }: KubeObject): boolean {
  return metadata.labels?.[IGNORE_LABEL] === "true";
}

/** Returns the lower-case kind that `key`, a key of `resourceLabels`, refers to. */
export function normalizeLabelKind(key: string): string {
  return key.toLowerCase().replace(/^configmaps$/, "configmap");
}

/**
 * Returns `labels`, overridden by the `resourceLabels` for `kind`. The ignore label is omitted, since it would stop
 * updates of the child.
 */
export function getSpecLabels({ labels = {}, resourceLabels = {} }: LabelFields, kind: string): StringMap {
  const layers = Object.entries(resourceLabels).filter(([key]) => normalizeLabelKind(key) === kind.toLowerCase())
    .sort(([a], [b]) => compareStrings(a, b)).map(([, layer]) => layer);
  return Object.fromEntries([labels, ...layers].flatMap(Object.entries).filter(([key]) => key !== IGNORE_LABEL));
}

/**
 * Returns the labels for a child of `kind`. The standard labels take precedence, so that a child cannot be labelled as
 * another workload's.
 */
export function buildLabels(owner: Owner & { readonly spec?: LabelFields }, kind: string): StringMap {
  const standard = owner.profile.hasStandardLabels ? buildStandardLabels(owner.object) : undefined;
  return { ...getSpecLabels(owner.spec ?? {}, kind), ...standard };
}

export function buildAppSelector(app: string): { readonly matchLabels: StringMap } {
  return { matchLabels: { app } };
}

/**
 * Returns the patch that sets `labels` and `annotations` on `object`. It records the label keys, so that a label can be
 * removed when the spec drops it.
 */
export function buildOwnerPatch(object: KubeObject, labels: StringMap, annotations: JsonRecord): ObjectPatch {
  const before = object.metadata.annotations?.[COPIED_LABELS];
  const dropped = (before?.split(",") ?? []).filter((key) =>
    getOwn(labels, key) === undefined && getOwn(object.metadata.labels, key) !== undefined
  );
  const copied = Object.keys(labels).sort().join(",") || undefined;
  const metadata = {
    labels: omitIfEmpty({ ...Object.fromEntries(dropped.map((key) => [key, null])), ...labels }),
    annotations: omitIfEmpty({ ...annotations, ...copied !== before && { [COPIED_LABELS]: copied ?? null } }),
  };
  return { object, patch: { metadata } };
}

/**
 * Returns the labels to copy to the owner itself. A standard label does not override one that is already set, such as
 * Helm's `managed-by`.
 */
export function buildLabelsOfOwnerObject(owner: Owner & { readonly spec: LabelFields }): StringMap {
  const { object, profile, spec } = owner;
  const standard = Object.entries(profile.hasStandardLabels ? buildStandardLabels(object) : {})
    .filter(([key, value]) => (object.metadata.labels?.[key] ?? value) === value);
  return { ...Object.fromEntries(standard), ...getSpecLabels(spec, object.kind) };
}

/** The valid keys of `resourceLabels`: every kind that an Application can generate, under any router. */
export const LABELLED_KINDS: readonly string[] =
  `authorizationpolicy certificate configmap deployment dnsendpoint gateway
  horizontalpodautoscaler httpproxy httproute idportenclient ingress listenerset maskinportenclient networkpolicy
  peerauthentication pod poddisruptionbudget podmonitor requestauthentication service serviceaccount serviceentry
  servicemonitor statefulset telemetry virtualservice`.split(/\s+/);

/**
 * Returns whether Portico has reconciled the object before. This is valid only under a profile that has the standard
 * labels.
 */
export function hasCopiedLabels({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[COPIED_LABELS] !== undefined;
}

/** The finalizer that Skiperator puts on an Application and a SKIPJob. */
export const FINALIZER = "skip.statkart.no/finalizer";
export const SHARED_CONTROLLER = "routing-shared";

/** Returns whether `live` is one of the objects that the shared Routings of a host have in common. */
export function isSharedObject(live: KubeObject): boolean {
  return isManagedBySkiperator(live) && live.metadata.labels?.[CONTROLLER_LABEL] === SHARED_CONTROLLER;
}

/** Returns the owner references with which to patch `live`, or `undefined` if `owner` is already its controller. */
export function buildOwnerReferences(owner: KubeObject, live: KubeObject): OwnerReference[] | undefined {
  const { apiVersion, kind, metadata: { name, uid } } = owner;
  if (getControllerRef(live)?.uid === uid) return undefined;
  const others = live.metadata.ownerReferences?.filter(({ controller }) => !controller) ?? [];
  return [{ apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true }, ...others];
}
