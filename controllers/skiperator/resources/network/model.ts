/** The inputs of the builders that control a workload's traffic. */
import type { AccessPolicy, ExternalRule } from "../../api/access_policy.ts";
import type { PodSpec } from "../../api/pod.ts";
import type { PodInput } from "../pod/model.ts";
import type { EgressRule, Peer, PolicyPort } from "./peers.ts";

/** A workload whose spec may have `accessPolicy`. */
export interface NetworkInput extends PodInput {
  readonly spec: PodSpec & { readonly accessPolicy?: AccessPolicy };
}

export interface MergedExternal {
  readonly host: string;
  readonly ip: string | undefined;
  readonly ports: readonly ExternalPort[];
  /** The spec lists the ports. Otherwise `ports` has the default. */
  readonly hasExplicitPorts: boolean;
}

export type ExternalPort = NonNullable<ExternalRule["ports"]>[number];

/** What the other objects in the cluster decide about a workload's traffic. */
export interface Traffic {
  readonly externals: readonly MergedExternal[];
  /** The external hosts that have an `ip`, and that an object of another namespace requests. */
  readonly foreignHosts: ReadonlySet<string>;
  /** `undefined` if egress is not restricted. An empty list allows nothing. */
  readonly egress: readonly EgressRule[] | undefined;
  /** One list for each router or gateway that sends requests to the pods. An empty list allows any source. */
  readonly routerPeers: readonly (readonly Peer[])[];
  /** The pod ports on which requests arrive. If `undefined`, callers may use any port. */
  readonly targetPorts: readonly PolicyPort[] | undefined;
}

export type NetworkModel = NetworkInput & Traffic;

/** `internal` and `external` name the type of access rule that is invalid. */
export type AccessRuleState = "valid" | "internal" | "external";
