/**
 * The interface through which a controller describes its host names to the `hosts` and `trace` commands.
 *
 * An implementation uses only the objects in the cluster, because those commands require no configuration and write
 * nothing.
 */
import type { Index } from "../cache/store.ts";
import { getApiGroup, type Kind, type KubeObject, type ObjectOf, type ObjectRef, type Wire } from "../kube/objects.ts";

/** One node in the trace from a host name to its pods. Its keys are part of the JSON output of `trace`. */
export interface TraceNode {
  /** The subject of the node, such as `Service shop/web`. */
  readonly title: string;
  /** `unknown` means that the state cannot be determined from the cluster. It does not count as a failure. */
  readonly state: "ok" | "broken" | "unknown";
  readonly detail: string;
  /** The remediation for a broken node. */
  readonly advice?: string | undefined;
  readonly children?: readonly TraceNode[] | undefined;
}

export const traceNode = {
  ok: (title: string, detail: string, children?: readonly TraceNode[]): TraceNode => ({
    title,
    state: "ok",
    detail,
    children,
  }),
  unknown: (title: string, detail: string, children?: readonly TraceNode[]): TraceNode => (
    { title, state: "unknown", detail, children }
  ),
  broken: (title: string, detail: string, advice: string, children?: readonly TraceNode[]): TraceNode => (
    { title, state: "broken", detail, advice, children }
  ),
};

/** One object's claim to one host name. */
export interface HostClaim {
  readonly host: string;
  readonly claimant: KubeObject;
  /** Claims with the same kind, namespace and router class conflict, unless they have the same `sharingKey`. */
  readonly routerClass?: string | undefined;
  readonly sharingKey?: string | undefined;
  /** The addresses to which the host name should resolve. Empty if they are unknown. */
  readonly addresses: readonly string[];
  /** The trace node for the DNS record if no DNSEndpoint has the host name. */
  readonly dns: TraceNode;
  /** Whether external-dns publishes the name even without a DNSEndpoint. */
  readonly isPublished?: boolean;
  /**
   * The Secret that contains the host's certificate, or a short description of what else terminates TLS. Unset for
   * plain HTTP.
   */
  readonly tls?: ObjectRef | string | undefined;
  /**
   * Resolves to the trace from the claimant to the endpoints. Only `trace` calls it. `generated` contains the traces of
   * the objects that the claimant controls for the same host, whose claims are merged into this one.
   */
  traceRoute(generated: readonly TraceNode[]): Promise<TraceNode>;
}

/** Reads complete objects, and fetches each at most once. A kind that is not served or is forbidden appears empty. */
export interface ClusterReader {
  /** Lists the objects of `kind` in `namespace`, or by default in all namespaces that the command covers. */
  list<K extends Kind>(kind: K, namespace?: string): Promise<readonly ObjectOf<K>[]>;
  get<K extends Kind>(kind: K, ref: ObjectRef): Promise<ObjectOf<K> | undefined>;
  /** Resolves to the objects that have `value` in `index`, in `namespace` or by default in the scope of `list`. */
  find<K extends Kind>(index: Index<K>, value: string, namespace?: string): Promise<readonly ObjectOf<K>[]>;
  /** Resolves to whether `kind` can be listed in `namespace`. */
  getAvailability(kind: Kind, namespace: string | undefined): Promise<"ready" | "absent" | "forbidden">;
  /**
   * Resolves to the node for an object that `get` did not return: broken with the remediation `advice` if it does not
   * exist, and unknown if reading it is forbidden.
   */
  traceMissingObject(kind: Kind, ref: ObjectRef, advice: string): Promise<TraceNode>;
  /** Traces the Service `ref`, its `port` (a name or a number) and its ready endpoints. */
  traceService(ref: ObjectRef, port: string | number | undefined): Promise<TraceNode>;
  /** Calls `traceService` once for each distinct entry of `backends`. */
  traceServices(
    backends: readonly (ObjectRef & { readonly port: string | number | undefined })[],
  ): Promise<TraceNode[]>;
}

/**
 * A controller's support for `hosts` and `trace`. `Values` are its options, of which even the required ones may be
 * unset.
 */
export interface TraceProvider<Values = never> {
  /**
   * Set if the controller's objects are served through generated routes of other kinds, whose claims are merged into
   * theirs.
   */
  readonly generatesRoutes?: boolean;
  /**
   * Set if the controller's claims include such generated routes. They are then collected even if it is not selected.
   */
  readonly describesRoutes?: boolean;
  listClaims?(reader: ClusterReader, options: Partial<Values>): Promise<readonly HostClaim[]>;
  /** Traces the components that publish the records of `host` to a DNS provider. */
  tracePublishers?(host: string, reader: ClusterReader, options: Partial<Values>): Promise<readonly TraceNode[]>;
}

/** An object that has a load balancer status, such as a Service or an Ingress. */
export interface LoadBalanced {
  readonly status?: Wire<{ loadBalancer?: { ingress?: { ip?: string; hostname?: string }[] } }> | undefined;
}

export function getLoadBalancerAddresses(object: LoadBalanced | undefined): string[] {
  return object?.status?.loadBalancer?.ingress?.flatMap(({ ip, hostname }) => ip || hostname || []) ?? [];
}

export function describeRequiredRecord(addresses: readonly string[]): string {
  return `needs a record that points at ${addresses.join(", ") || "the router"}`;
}

/** Returns `host`, followed by the wildcard name that matches it. */
export function getCoveringNames(host: string): string[] {
  return [host, host.replace(/^[^.]*/, "*")];
}

export function formatDescribeCommand({ apiVersion, kind, metadata: { namespace, name } }: KubeObject): string {
  // Qualify the kind with its group, because other projects also define kinds named Application and Gateway.
  const type = [kind.toLowerCase(), ...getApiGroup({ apiVersion }).includes(".") ? [getApiGroup({ apiVersion })] : []]
    .join(
      ".",
    );
  return `kubectl ${namespace ? `-n ${namespace} ` : ""}describe ${type} ${name}`;
}

/** Returns the remediation for a failure whose cause `controller` has reported in the Events of `object`. */
export function formatEventsRemediation(object: KubeObject, controller: string): string {
  return `Check that the ${controller} controller runs, and read the Events: ${formatDescribeCommand(object)}`;
}
