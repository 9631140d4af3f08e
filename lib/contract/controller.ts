/** A controller is a module that exports `watch` and `reconcile`, and optionally the other fields of `ControllerModule`. */
import type { Manifest } from "../kube/objects.ts";
import type { DoctorChecks } from "./checks.ts";
import type { ReconcileContext } from "./context.ts";
import type { Options, OptionValues } from "./options.ts";
import type { Plan } from "./plan.ts";
import type { SharedClients } from "./shared_service.ts";
import type { TraceProvider } from "./tracing.ts";
import type { DeclaredKinds, Subject, WatchSpec } from "./watch.ts";

/** The types that the watch spec `W` determines. */
type WatchTypes<W> = W extends
  WatchSpec<infer O, infer Primary, infer Owned, infer Read, infer S, infer Groups, infer Report, infer Uses> ? {
    subject: Subject<Primary, Groups>;
    context: ReconcileContext<DeclaredKinds<Primary | Owned | Read>, OptionValues<O>, S> & SharedClients<Uses>;
    plan: Plan<Report>;
  }
  : never;

/** The second argument of `reconcile`. Reading a kind that the watch spec does not declare does not compile. */
export type Context<W> = WatchTypes<W>["context"];

export type Reconcile<W> = (
  subject: WatchTypes<W>["subject"],
  context: Context<W>,
) => WatchTypes<W>["plan"] | Promise<WatchTypes<W>["plan"]>;

interface ControllerModule<W> {
  readonly watch: W;
  /** Must depend only on the current state, and may run at any time. It is not called for a terminating object. */
  readonly reconcile: Reconcile<NoInfer<W>>;
  /**
   * Called instead of `reconcile` while an object that has the finalizer is being deleted, except with
   * `--cascade=orphan`. Whether or not it exists, the runtime then deletes the children that have no owner reference,
   * and removes the finalizer.
   */
  readonly finalize?: Reconcile<NoInfer<W>>;
  /** Describes the controller's host names for `hosts` and `trace`. */
  readonly links?: TraceProvider;
  /** The requirements that `doctor` checks in addition to kinds and permissions. */
  readonly checks?: DoctorChecks;
  readonly conversion?: Conversion;
}

/** Converts objects of the primary kind between the versions of its CRD, for the conversion webhook and for previews. */
export interface Conversion {
  /** Version names, such as `v1alpha1`. */
  readonly olderVersions: readonly string[];
  convert(object: Manifest, apiVersion: string): Manifest;
}

export interface RegistryOptions {
  /** With `never`, `--controllers=all` does not include the controller. */
  readonly inAll?: "never";
}

declare const checked: unique symbol;

/** A module with its type parameters erased. Only `controller` creates one. */
export interface Controller extends RegistryOptions, Pick<ControllerModule<never>, "links" | "checks" | "conversion"> {
  readonly [checked]: true;
  readonly watch: WatchSpec;
  reconcile(subject: unknown, context: unknown): Plan<unknown> | Promise<Plan<unknown>>;
  finalize?(subject: unknown, context: unknown): Plan<unknown> | Promise<Plan<unknown>>;
}

export type AnyOptionValues = OptionValues<Options>;

/** The modules that share one `--controllers` name, and their option values. */
export interface SelectedController {
  readonly name: string;
  readonly modules: readonly [Controller, ...Controller[]];
  readonly options: AnyOptionValues;
  /** Every module, selected or not. All of them contribute to shared services. */
  readonly registry: readonly Controller[];
}

/** Returns the registry entry for `module`. The compiler checks its subject, context and report against its watch spec. */
export function controller<W extends { readonly name: string }>(
  module: ControllerModule<W>,
  options: RegistryOptions = {},
): Controller {
  return { ...module, ...options } as unknown as Controller;
}
