/** Runs resource builders on a model, and turns their results into the children, patches and pruning of a plan. */
import {
  getAppliedHash,
  getObjectKey,
  isAdoptable,
  isKind,
  type Kind,
  type KubeObject,
  type ObjectRef,
  type Readiness,
} from "../../../lib/kube/mod.ts";
import { type Child, child, type ObjectPatch, type PruneDecision, type Reader } from "../../../lib/mod.ts";
import { buildMetadata, getEnabledBuilders, type ResourceBuilder } from "./builder.ts";
import { isManagedBySkiperator } from "./metadata.ts";
import type { Owner } from "./owner.ts";
import { createWaiting } from "./readiness.ts";

/** A generated object whose status decides whether its owner is ready. */
export interface Dependency<K extends Kind = Kind> {
  readonly kind: K;
  readonly ref: ObjectRef;
  checkReadiness(live: KubeObject): Readiness | undefined;
}

export interface ResourcePlan<K extends Kind = Kind> {
  readonly children: readonly Child[];
  readonly patches: readonly ObjectPatch[];
  readonly dependencies: readonly Dependency<K>[];
  prune(live: KubeObject): PruneDecision;
}

/** One step in a controller's order of writes. */
export interface Stage<Model, K extends Kind> {
  readonly name: string;
  /** Returns the names of the earlier stages whose children must be stored before any child of this stage is written. */
  readonly after?: (model: Model) => readonly string[];
  readonly plan: (model: Model, cache: Reader<K>, after: readonly Child[]) => ResourcePlan<K>;
}

function isWrittenByOtherOwner(live: KubeObject | undefined, { object }: Owner): boolean {
  return live !== undefined && getAppliedHash(live) !== undefined && isManagedBySkiperator(live) &&
    !isAdoptable(live, object);
}

/**
 * Returns the plan for the enabled `builders`. Its children are written once those in `after` are stored. `cache` is
 * read only for objects that have a contested host or are shared by name.
 */
export function planResources<Model extends Owner, K extends Kind>(
  builders: readonly ResourceBuilder<Model, K>[],
  model: Model,
  cache: Reader<NoInfer<K>>,
  after: readonly Child[] = [],
): ResourcePlan<K> {
  const enabled = getEnabledBuilders(builders, model.settings);
  const getName = (builder: ResourceBuilder<Model, K>): string => builder.getName?.(model) ?? model.name;
  const children: Child[] = [];
  const dependencies: Dependency<K>[] = [];
  for (const builder of enabled) {
    const { kind, checkReadiness, isSharedByName } = builder;
    for (const { metadata: desired, host, delayMs, initial, ...body } of [builder.build(model) ?? []].flat()) {
      const metadata = buildMetadata(model, kind, { name: getName(builder), ...desired });
      const ref = { name: metadata.name, namespace: metadata.namespace };
      if (checkReadiness) dependencies.push({ kind, ref, checkReadiness });
      if (host?.isContested && !cache.get(kind, ref)) continue;
      if (isSharedByName && isWrittenByOtherOwner(cache.get(kind, ref), model)) continue;
      const rateLimiter = delayMs === undefined ? undefined : { getDelayMs: () => delayMs, recordResult() {} };
      const isOwnerless = desired?.style === "shared";
      children.push(child<KubeObject>(kind, { ...body, metadata }, { rateLimiter, initial, isOwnerless, after }));
    }
  }
  return {
    children,
    patches: enabled.flatMap((builder) => builder.buildPatches?.(model) ?? []),
    dependencies,
    prune(live) {
      const builder = enabled.find((builder) =>
        isKind(builder.kind, live) && (builder.isGenerated?.(live, model) ?? live.metadata.name === getName(builder))
      );
      return builder !== undefined && (builder.prune?.(live, model) ?? true);
    },
  };
}

/** Returns a stage that runs `builders`, after the stages that `after` names. */
export function defineStage<Model extends Owner, K extends Kind>(
  name: string,
  builders: readonly ResourceBuilder<Model, K>[],
  after: (model: Model) => readonly string[] = () => [],
): Stage<Model, K> {
  return { name, after, plan: (model, cache, earlier) => planResources(builders, model, cache, earlier) };
}

/** Plans `stages` in order, and returns their combined plan. */
export function planStages<Model, K extends Kind>(
  stages: readonly Stage<Model, K>[],
  model: Model,
  cache: Reader<NoInfer<K>>,
): ResourcePlan<K> {
  const plansByStage = new Map<string, ResourcePlan<K>>();
  for (const { name, after, plan } of stages) {
    const earlier = (after?.(model) ?? []).flatMap((earlierName) => {
      const earlierPlan = plansByStage.get(earlierName);
      if (!earlierPlan) throw new Error(`Cannot plan stage ${name}: no stage ${earlierName} precedes it`);
      return earlierPlan.children;
    });
    plansByStage.set(name, plan(model, cache, earlier));
  }
  const plans = [...plansByStage.values()];
  return {
    children: plans.flatMap(({ children }) => children),
    patches: plans.flatMap(({ patches }) => patches),
    dependencies: plans.flatMap(({ dependencies }) => dependencies),
    prune: (live) => plans.values().map((plan) => plan.prune(live)).find(Boolean) ?? false,
  };
}

/** Returns what the first unready object among `dependencies` waits for, or `undefined` if all are ready. */
export function findUnreadyDependency<K extends Kind>(
  dependencies: readonly Dependency<K>[],
  cache: Reader<NoInfer<K>>,
): Readiness | undefined {
  for (const { kind, ref, checkReadiness } of dependencies) {
    const live = cache.get(kind, ref);
    const waiting = live ? checkReadiness(live) : reportUnwritten(kind, ref);
    if (waiting) return waiting;
  }
}

/** Returns the readiness of an owner whose child `ref` does not exist yet. */
export function reportUnwritten({ kind }: Kind, ref: ObjectRef): Readiness {
  return createWaiting("Progressing", `${kind} ${getObjectKey(ref)} waits to be written`);
}
