/** The kinds of Skiperator's API group, and the types of their status. */
import type { Kind, KStatus, KubeObject } from "../../../lib/kube/mod.ts";
import type { JsonRecord } from "../../../lib/util/mod.ts";

export const GROUP = "skiperator.kartverket.no";

/** The default of `status.schemaVersion` in Portico's CRDs. The CRDs of release 0.2 do not have that field. */
export const SCHEMA_VERSION = 3;

export interface StatusEntry {
  readonly status: string;
  readonly message: string;
  readonly timestamp: string;
}

export interface SkiperatorStatus extends KStatus {
  // Fields of Skiperator 1's status.
  readonly application?: StatusEntry | undefined;
  readonly controllers?: Readonly<Record<string, StatusEntry>> | undefined;
  // Fields of Skiperator 2's status.
  readonly summary?: StatusEntry | undefined;
  readonly subresources?: Readonly<Record<string, StatusEntry>> | undefined;
  readonly accessPolicies?: string | undefined;
  readonly applicationKind?: string | undefined;
  readonly migrationStartedAt?: string | undefined;
  // Fields that only Portico's CRDs have.
  readonly url?: string | undefined;
  readonly mesh?: string | undefined;
  readonly pods?: string | undefined;
  readonly schemaVersion?: number | undefined;
}

export interface SkiperatorObject<Name extends string = string> extends KubeObject<Name> {
  /** The raw, unvalidated spec. Each kind's parser returns the typed spec. */
  readonly spec?: JsonRecord;
  readonly status?: SkiperatorStatus;
}

export type Application = SkiperatorObject<"Application">;
export const Application: Kind<Application> = {
  apiVersion: `${GROUP}/v1alpha1`,
  kind: "Application",
  plural: "applications",
};

export type Routing = SkiperatorObject<"Routing">;
export const Routing: Kind<Routing> = { apiVersion: `${GROUP}/v1alpha1`, kind: "Routing", plural: "routings" };

export type SKIPJob = SkiperatorObject<"SKIPJob">;
export const SKIPJob: Kind<SKIPJob> = { apiVersion: `${GROUP}/v1beta1`, kind: "SKIPJob", plural: "skipjobs" };

/** Returns a `Kind` whose objects are cached without `status`, for a child kind whose status is never read. */
export function defineStatuslessKind<T extends KubeObject>(
  apiVersion: T["apiVersion"],
  kind: T["kind"],
  plural: string,
): Kind<T> {
  return { apiVersion, kind, plural, transform: (object) => ({ ...object, status: undefined }) };
}

/** Returns the object's metadata and spec, without the fields that a status or scale update changes. */
export function getSpecAndMetadata({ metadata, spec }: KubeObject & { readonly spec?: unknown }): unknown {
  return [{ ...metadata, resourceVersion: undefined, generation: undefined }, spec];
}

/**
 * Returns the variant of the installed CRD. The API server applies a CRD's defaults when it reads an object, and
 * only Skiperator 2's CRD and Portico's default `routingProvider`, and only Portico's defaults `observedGeneration`.
 * The CRD of Portico 0.1 counts as Skiperator 1's.
 */
export function detectCrdVariant(
  { kind, spec, status }: SkiperatorObject,
): "skiperator-1" | "skiperator-2" | "portico" {
  if (kind === Application.kind && spec?.routingProvider === undefined) return "skiperator-1";
  return status?.observedGeneration === undefined ? "skiperator-2" : "portico";
}

/** Returns whether the installed CRD has `spec.rollout`, the field that disables the rollout defaults. */
export function canStoreRolloutSettings({ status }: SkiperatorObject): boolean {
  return status?.schemaVersion !== undefined;
}
