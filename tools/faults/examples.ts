/**
 * A controller joins the suite with a module in `examples/` that exports `examples`: one set, or an array with one for
 * each mode.
 */
import { registry } from "../../controllers/registry.ts";
import type { Vendor } from "../../tests/support/crds.ts";
import { importSiblingModules } from "../../tests/support/modules.ts";
import type { Cluster, Json } from "../../tests/support/mod.ts";

export interface Scope {
  /** The namespace of the user's objects. */
  readonly namespace: string;
  /** A second namespace, for children that cannot have an owner reference. */
  readonly otherNamespace: string;
  /** A part of every name and host, so that several sets of objects can coexist. */
  readonly tag: string;
}

/** A fake of a service outside the cluster. It has its own proxy, which injects the same faults. */
export interface ExternalService extends AsyncDisposable {
  readonly url: string;
  /** Returns the environment variables that make Portico use the proxy at `url`. */
  getEnv(url: string): Record<string, string>;
  /** Returns its objects in the shape of Kubernetes objects, with the id as `metadata.uid` and a deterministic name. */
  listObjects(): Json[];
  /** Returns an error response with `status`, in the format of the service or of a gateway in front of it. */
  buildErrorResponse(status: number): { body: Json; headers?: Record<string, string> };
  /** Edits or deletes `object`, which is from `listObjects`, as another client. */
  modifyObject(object: Json, operation: "edit" | "delete"): void;
  /** Creates foreign objects with the name of `object`, if that name is free, and returns them. */
  createNameCollision(object: Json): Json[];
}

export interface Examples {
  /** The controller's name in `--controllers`. */
  readonly controller: string;
  /** The name of a non-default mode of the controller, which has its own examples. */
  readonly mode?: string;
  /** Another controller whose CRDs are required. */
  readonly requires?: string;
  /** The user's objects are only configuration, so the cases that delete or restore an owner do not apply. */
  readonly hasNoOwnObjects?: boolean;
  readonly crds?: readonly Vendor[];
  getFlags?(scope: Scope): string[];
  startExternalService?(): ExternalService;
  /**
   * Returns foreign objects that exist from the start: inputs, and objects that resemble children. Portico must never
   * write them.
   */
  buildForeignObjects?(scope: Scope): Json[];

  /** `created` and `changed` return the user's objects in those stages. An object that `changed` omits is deleted. */
  created(scope: Scope): Json[];
  changed(scope: Scope): Json[];
  /**
   * Returns more variants of those objects. Each valid variant must be compatible with every valid variant of the
   * others.
   */
  valid(scope: Scope): Json[];
  /** Returns variants that the API server accepts and the controller must reject. */
  invalid(scope: Scope): Json[];
  /**
   * Returns objects whose byte size grows with `size`. It is absent if the controller's only inputs are cluster
   * settings.
   */
  large?(scope: Scope, size: number): Json[];
  /**
   * The number of objects of each resource that Portico creates in a baseline run, so that an inactive Portico cannot
   * pass.
   */
  readonly counts: Record<"created" | "changed", Record<string, number>>;

  /**
   * Simulates another controller, such as one that assigns an Ingress its address. Resolves to whether it wrote
   * anything.
   */
  simulateDependency?(cluster: Cluster, objects: Json[]): Promise<boolean>;
  /**
   * Throws if `objects` violate an invariant. They are those of one resource after a create, or those of the external
   * service.
   */
  assertInvariants?(objects: Json[]): void;
  /** Returns whether `object` is documented to remain after the deletion of its owner. */
  isRetained?(object: Json): boolean;
  /** Returns whether the user's `object` is documented to be undeletable while another object references it. */
  isDependency?(object: Json): boolean;
  /** Removes from `copy`, which is a copy of an object in `state`, the values that may differ between two runs. */
  normalize?(copy: Json, state: ReadonlyMap<string, Json>): void;
  /**
   * Returns whether an object with the name of `child` is documented to be adopted unless it has another controller.
   */
  isAdoptable?(child: Json): boolean;
  /**
   * Returns whether drift at the JSON pointer `path` of `child` is documented to be corrected. The default is `true`.
   */
  isDriftCorrected?(child: Json, path: string): boolean;
  /** Returns whether Portico can use another name for `child`, so that no name collision is possible. */
  isCollisionFree?(child: Json): boolean;
}

export const formatTitle = ({ controller, mode }: Examples): string => mode ? `${controller} (${mode})` : controller;
export const isDefaultMode = ({ mode }: Examples): boolean => mode === undefined;

/** Resolves to the examples, in every mode, of the registered controllers that `selectControllers` returns. */
export async function loadExamples(selectControllers = (names: string[]) => names): Promise<Examples[]> {
  const all: Examples[] = (await importSiblingModules(import.meta.resolve("./examples/"))).flatMap(({ examples }) =>
    examples
  );
  return selectControllers([...new Set(registry.map(({ watch }) => watch.name))]).flatMap((name) => {
    const found = all.filter(({ controller }) => controller === name);
    if (!found.some(isDefaultMode)) {
      throw new Error(`The controller ${name} has no examples: add a file to tools/faults/examples/`);
    }
    return found;
  });
}

/** Merges the examples of several controllers, for one process that runs them all. */
export function combineExamples(all: readonly Examples[]): Examples {
  const concatenate =
    (key: "getFlags" | "buildForeignObjects" | "created" | "changed" | "valid" | "invalid") => (scope: Scope): Json[] =>
      all.flatMap((examples) => examples[key]?.(scope) ?? []);
  const sumCounts = (stage: "created" | "changed") => {
    const sums: Record<string, number> = {};
    for (const [resource, count] of all.flatMap(({ counts }) => Object.entries(counts[stage]))) {
      sums[resource] = (sums[resource] ?? 0) + count;
    }
    return sums;
  };
  const { startExternalService } = all.find((examples) => examples.startExternalService) ?? {};
  return {
    controller: all.map(({ controller }) => controller).join(),
    ...startExternalService && { startExternalService },
    getFlags: concatenate("getFlags"),
    buildForeignObjects: concatenate("buildForeignObjects"),
    created: concatenate("created"),
    changed: concatenate("changed"),
    valid: concatenate("valid"),
    invalid: concatenate("invalid"),
    counts: { created: sumCounts("created"), changed: sumCounts("changed") },
    simulateDependency: async (cluster, objects) =>
      (await Promise.all(all.map((examples) => examples.simulateDependency?.(cluster, objects)))).some(Boolean),
    assertInvariants: (objects) => all.forEach((examples) => examples.assertInvariants?.(objects)),
    isRetained: (object) => all.some((examples) => examples.isRetained?.(object)),
    normalize: (copy, state) => all.forEach((examples) => examples.normalize?.(copy, state)),
  };
}
