import type { KubeObject } from "../../lib/kube/mod.ts";
import type { Child, Execution, ObjectPatch, Problem } from "../../lib/mod.ts";
import type { Account } from "./account.ts";
import type { Cache, Provider } from "./kinds.ts";
import type { Settings } from "./options.ts";

/** The input of both modes: a provider with a valid spec and a loaded credential. */
export interface WorkloadRequest {
  readonly provider: Provider;
  readonly account: Account;
  readonly credential: string;
  /** The access roles. They are written before a new workload, but never block an update of an existing one. */
  readonly roles: readonly Child[];
  readonly settings: Settings;
  readonly cache: Cache;
  readonly execution: Execution;
}

/** The part of a plan that manages external-dns. */
export interface WorkloadPlan {
  readonly finalizer?: boolean;
  readonly children?: readonly (Child | undefined)[];
  readonly patches?: readonly ObjectPatch[];
  isObsolete?(child: KubeObject): boolean;
  readonly problems?: readonly Problem[];
  readonly requeueAfter?: number | undefined;
}
