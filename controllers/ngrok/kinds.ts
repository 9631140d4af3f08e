/**
 * Declares the three kinds. Each schema accepts all that the ngrok operator's CRD does, so stored objects stay valid.
 */
import * as v from "valibot";
import type { Kind, KStatus, KubeObject, Wire } from "../../lib/kube/mod.ts";
import { mapField, optional, withDefault, withDescription } from "../../lib/schema/mod.ts";
import { quote } from "../../lib/util/mod.ts";

const apiVersion = "ingress.k8s.ngrok.com/v1alpha1";
export const FINALIZER = "k8s.ngrok.com/finalizer";

const stringArray = v.array(v.string());
const labels = mapField<string>(
  { type: "string" },
  (key, value) => typeof value === "string" ? undefined : `needs a string for ${quote(key)}`,
);

const descriptiveFields = {
  description: withDefault(v.string(), "Created by kubernetes-ingress-controller", "Shown in ngrok's dashboard"),
  metadata: withDefault(
    v.string(),
    '{"owned-by":"kubernetes-ingress-controller"}',
    "An arbitrary string that ngrok stores",
  ),
};

export const tlsEdgeSpec = v.object({
  ...descriptiveFields,
  hostports: optional(stringArray, "The addresses to serve, each as host:443"),
  backend: v.optional(v.object({
    ...descriptiveFields,
    labels: optional(labels, "With --ngrok-api=edges, the labels that a tunnel must have"),
  })),
  ipRestriction: v.optional(v.object({
    policies: optional(stringArray, "Names of IPPolicies in this namespace, or ngrok's ids of IP policies"),
  })),
  mutualTls: v.optional(v.object({
    certificateAuthorities: optional(stringArray, "ngrok's ids of the authorities that sign client certificates"),
  })),
  tlsTermination: v.optional(v.object({
    terminateAt: optional(v.string(), "Where TLS terminates: edge, upstream or agent"),
    minVersion: optional(v.string(), "The minimum accepted TLS version"),
  })),
  policy: optional(mapField(), "Traffic policy rules, under inbound or on_tcp_connect"),
});

export const tlsEdgeStatus = v.partial(v.object({
  id: withDescription(v.string(), "ngrok's id of the first endpoint, or of the edge"),
  uri: withDescription(v.string(), "The same object in ngrok's API"),
  hostports: withDescription(stringArray, "The hostports that exist at ngrok"),
  backend: v.object({ id: optional(v.string(), "ngrok's id of the edge's backend") }),
  cnameTargets: withDescription(v.record(v.string(), v.string()), "By host, where its CNAME record must point"),
}));

export const domainSpec = v.object({
  ...descriptiveFields,
  domain: withDescription(v.string(), "The host name to reserve"),
  region: optional(v.string(), "Deprecated by ngrok"),
  reclaimPolicy: optional(
    v.picklist(["Delete", "Retain"]),
    "Retain keeps the reservation when the Domain is deleted. The default is Delete",
  ),
});

export const domainStatus = v.partial(v.object({
  id: withDescription(v.string(), "ngrok's id of the reservation"),
  uri: withDescription(v.string(), "The reservation in ngrok's API"),
  domain: withDescription(v.string(), "The host name that is reserved"),
  region: withDescription(v.string(), "The region of the reservation"),
  cnameTarget: withDescription(v.string(), "Where the host's CNAME record must point"),
}));

export const ipPolicySpec = v.object({
  ...descriptiveFields,
  rules: v.optional(v.array(v.object({
    ...descriptiveFields,
    cidr: optional(v.string(), "An IPv4 or IPv6 range, such as 203.0.113.0/24"),
    action: v.optional(v.picklist(["allow", "deny"])),
  }))),
});

export const ipPolicyStatus = v.partial(v.object({
  id: withDescription(v.string(), "ngrok's id of the policy, set once its rules exist"),
  rules: v.array(v.partial(v.object({ id: v.string(), cidr: v.string(), action: v.string() }))),
}));

interface Resource<Name extends string, Spec extends v.GenericSchema, Status extends v.GenericSchema>
  extends KubeObject<Name> {
  readonly spec?: Wire<v.InferInput<Spec>>;
  readonly status?: Wire<v.InferOutput<Status>> & KStatus;
}

export type TLSEdge = Resource<"TLSEdge", typeof tlsEdgeSpec, typeof tlsEdgeStatus>;
export type Domain = Resource<"Domain", typeof domainSpec, typeof domainStatus>;
export type IPPolicy = Resource<"IPPolicy", typeof ipPolicySpec, typeof ipPolicyStatus>;
/** A Kubernetes object that owns items at ngrok. */
export type Owner = TLSEdge | Domain | IPPolicy;

export const TLSEdge: Kind<TLSEdge> = { apiVersion, kind: "TLSEdge", plural: "tlsedges" };
export const Domain: Kind<Domain> = { apiVersion, kind: "Domain", plural: "domains" };
export const IPPolicy: Kind<IPPolicy> = { apiVersion, kind: "IPPolicy", plural: "ippolicies" };

export type NgrokKind = typeof TLSEdge | typeof Domain | typeof IPPolicy;

export function getOwnerKind({ kind }: Owner): NgrokKind {
  return { TLSEdge, Domain, IPPolicy }[kind];
}
