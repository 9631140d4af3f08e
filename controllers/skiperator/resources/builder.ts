/**
 * A resource builder declares one kind of generated object. The controller's watches, RBAC permissions and status
 * entries follow from its list of builders.
 *
 * Builders are pure: they receive a model, and read neither the cache nor the clock.
 */
import type { DesiredMeta, Kind, KubeObject, Readiness, StringMap } from "../../../lib/kube/mod.ts";
import type { ChildPolicy, Desired, ObjectPatch, PruneDecision, SourceOptions } from "../../../lib/mod.ts";
import { type JsonRecord, omitIfEmpty } from "../../../lib/util/mod.ts";
import type { Settings } from "../config/options.ts";
import { buildLabels, NO_PRUNE } from "./metadata.ts";
import type { Owner } from "./owner.ts";

export interface DesiredMetadata {
  /** @default the result of the builder's `getName` */
  readonly name?: string;
  /** @default the owner's namespace */
  readonly namespace?: string;
  /** The labels of the spec override these. */
  readonly defaultLabels?: StringMap;
  /** These override the labels of the spec. */
  readonly labels?: StringMap;
  readonly annotations?: StringMap | undefined;
  /** A `shared` object has no owner, and exactly `labels`. A `plain` object lacks the annotation for Argo CD. */
  readonly style?: "shared" | "plain" | undefined;
}

/** What a builder returns. The planner adds the owner's labels and annotation. */
export type DesiredObject<T extends KubeObject> = Omit<Desired<T>, "metadata"> & {
  readonly metadata?: DesiredMetadata;
  /** The host that the object serves. The object is not created while another namespace contests that host. */
  readonly host?: { readonly isContested: boolean };
  /** If set, a write of the object is postponed, and the owner is reconciled again after this many milliseconds. */
  readonly delayMs?: number | undefined;
  /** A merge patch that is applied only when the object is created. */
  readonly initial?: JsonRecord;
};

/** The part of a builder that does not depend on a model. */
interface DeclarationOptions<T extends KubeObject> {
  /** The builder's entry in `status.controllers`. */
  readonly status?: {
    readonly key: string;
    /** The entry shows the problems of the spec fields that start with one of these paths. */
    readonly fields?: readonly string[];
    /** The entry also shows the problems of fields that no other entry lists. */
    readonly isDefault?: boolean;
  };
  /** Returns whether the kind is watched and written under `settings`. @default true */
  isEnabled?(settings: Settings): boolean;
  /** Returns the options that override those of all generated kinds. */
  watch?(settings: Settings): SourceOptions<T>;
  /** Returns the policy fields that override those of all generated kinds. */
  policy?(settings: Settings): ChildPolicy<T>;
}

export interface BuilderOptions<Model, T extends KubeObject> extends DeclarationOptions<T> {
  /** @default the owner's name */
  getName?(model: Model): string;
  /** Returns whether some spec could generate `live`. No other child is pruned. @default `live` has the builder's name */
  isGenerated?(live: T, model: Model): boolean;
  /** Returns the desired objects, or `undefined` if `model` needs none. */
  readonly build: (model: Model) => DesiredObject<T> | readonly DesiredObject<T>[] | undefined;
  /** Returns the patches for existing objects that must not be applied. */
  buildPatches?(model: Model): readonly ObjectPatch[];
  /** Returns whether to delete `live`, a child that `build` did not return. @default true */
  prune?(live: T, model: Model): PruneDecision;
  /** Several owners in one namespace may need the object. The first to create it updates it, and the others use it. */
  readonly isSharedByName?: boolean;
  /** Returns what `live` still waits for, or `undefined` if it is ready. The owner is not ready until then. */
  checkReadiness?(live: T): Readiness | undefined;
}

export interface ResourceDeclaration<K extends Kind = Kind> extends DeclarationOptions<KubeObject> {
  readonly kind: K;
}

export interface ResourceBuilder<Model, K extends Kind = Kind> extends BuilderOptions<Model, KubeObject> {
  readonly kind: K;
}

export function defineBuilder<Model extends Owner, T extends KubeObject, K extends Kind<T>>(
  kind: K & Kind<T>,
  options: BuilderOptions<Model, NoInfer<T>>,
): ResourceBuilder<Model, K> {
  return { ...options, kind };
}

/** The watch options of a kind whose CRD may be absent. That is reported only on the owners that need the kind. */
export const VENDOR_KIND = { optional: true } as const;

/** The same for a kind that few owners need, so that `diff` also works for a user who may not list it. */
export const RARE_VENDOR_KIND = { ...VENDOR_KIND, optionalInDiff: true } as const;

export function getEnabledBuilders<B extends ResourceDeclaration>(builders: readonly B[], settings: Settings): B[] {
  return builders.filter(({ isEnabled }) => isEnabled?.(settings) ?? true);
}

/** Returns the complete metadata of an object of `kind` that is generated for `owner`. */
export function buildMetadata(owner: Owner, { kind }: Pick<Kind, "kind">, metadata: DesiredMetadata = {}): DesiredMeta {
  const { name = owner.name, namespace = owner.namespace, defaultLabels, labels, annotations, style } = metadata;
  if (style === "shared") return { name, namespace, labels, annotations: NO_PRUNE };
  return {
    name,
    namespace,
    labels: omitIfEmpty({ ...defaultLabels, ...buildLabels(owner, kind), ...labels }),
    annotations: omitIfEmpty({ ...style !== "plain" && NO_PRUNE, ...annotations }),
  };
}
