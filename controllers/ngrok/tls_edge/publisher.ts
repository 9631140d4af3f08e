/** The interface that the endpoints API and the edges API both implement. */
import type { EventMessage, Problem } from "../../../lib/mod.ts";
import type { TLSEdge } from "../kinds.ts";
import type { RouteConfiguration } from "./fail_closed.ts";
import type { EdgeSpec } from "./spec.ts";

export interface ResolvedDependencies {
  /** The ngrok ids of the policies in `spec.ipRestriction`. */
  readonly policyIds: readonly string[];
  /** Returns whether `host` may be newly published. Live hosts are updated regardless. */
  canAddHost(host: string): boolean;
}

/** A spec translated for one of ngrok's APIs. */
export interface Publication {
  readonly events: readonly EventMessage[];
  /** Warnings about parts of the spec that this API ignores. */
  readonly problems: readonly Problem[];
  /** Plans the changes. No intermediate state has a live host without its protections. */
  publish(dependencies: ResolvedDependencies): void;
}

/** Publishes one TLSEdge through one of ngrok's APIs. Its reads reflect the actions that have already run. */
export interface Publisher {
  /** Why all changes are deferred, if the TLSEdge was last published through the other API. */
  readonly deferral: EventMessage | undefined;
  /** Translates `spec`. Throws `InvalidInput` if it uses a feature that this API does not support. */
  translateSpec(spec: EdgeSpec): Publication;
  listRoutes(): RouteConfiguration[];
  /** Plans to delete all items of the TLSEdge at ngrok. */
  unpublish(): void;
  getStatus(): Pick<NonNullable<TLSEdge["status"]>, "id" | "uri" | "backend"> & {
    readonly hostports: readonly string[];
  };
}
