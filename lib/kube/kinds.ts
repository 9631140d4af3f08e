/**
 * Kinds that the runtime or several controllers use. A kind that one controller uses is declared in that controller.
 */
import type { ICertificate } from "@kubernetes-models/cert-manager/cert-manager.io/v1/Certificate";
import type { IHTTPProxy } from "@kubernetes-models/contour/projectcontour.io/v1/HTTPProxy";
import type * as k8s from "@kubernetes/client-node";
import type { JsonRecord } from "../util/json.ts";
import { getAppliedHash } from "./annotations.ts";
import type { Kind, KubeObject, OnDemandKind, Wire } from "./objects.ts";

/** The type of a cached object, derived from the client-node or vendor model `Model`. */
export type BuiltIn<Name extends string, Model> = KubeObject<Name> & Wire<Omit<Model, keyof KubeObject>>;

export type Namespace = KubeObject<"Namespace">;
export const Namespace: Kind<Namespace> = {
  apiVersion: "v1",
  kind: "Namespace",
  plural: "namespaces",
  clusterScoped: true,
};

export type Service = BuiltIn<"Service", k8s.V1Service>;
export const Service: Kind<Service> = { apiVersion: "v1", kind: "Service", plural: "services" };

export type ServiceAccount = BuiltIn<"ServiceAccount", k8s.V1ServiceAccount>;
export const ServiceAccount: Kind<ServiceAccount> = {
  apiVersion: "v1",
  kind: "ServiceAccount",
  plural: "serviceaccounts",
};

export type ConfigMap = BuiltIn<"ConfigMap", k8s.V1ConfigMap>;
export const ConfigMap: OnDemandKind<ConfigMap> = {
  apiVersion: "v1",
  kind: "ConfigMap",
  plural: "configmaps",
  onDemand: true,
};

export type Secret = BuiltIn<"Secret", k8s.V1Secret>;
export const Secret: OnDemandKind<Secret> = {
  apiVersion: "v1",
  kind: "Secret",
  plural: "secrets",
  onDemand: true,
  secretFields: ["data", "stringData"],
};

export type Deployment = BuiltIn<"Deployment", k8s.V1Deployment>;
export const Deployment: Kind<Deployment> = { apiVersion: "apps/v1", kind: "Deployment", plural: "deployments" };

export type StatefulSet = BuiltIn<"StatefulSet", k8s.V1StatefulSet>;
export const StatefulSet: Kind<StatefulSet> = { apiVersion: "apps/v1", kind: "StatefulSet", plural: "statefulsets" };

export type Pod = BuiltIn<"Pod", k8s.V1Pod>;
export const Pod: Kind<Pod> = {
  apiVersion: "v1",
  kind: "Pod",
  plural: "pods",
  transform: (pod) => ({ ...pod, metadata: { ...pod.metadata, managedFields: undefined } }),
};

export type Ingress = BuiltIn<"Ingress", k8s.V1Ingress>;
export const Ingress: Kind<Ingress> = { apiVersion: "networking.k8s.io/v1", kind: "Ingress", plural: "ingresses" };

export type Lease = BuiltIn<"Lease", k8s.V1Lease>;
export const Lease: Kind<Lease> = { apiVersion: "coordination.k8s.io/v1", kind: "Lease", plural: "leases" };

export type CoreEvent = BuiltIn<"Event", k8s.CoreV1Event>;
export const CoreEvent: Kind<CoreEvent> = { apiVersion: "v1", kind: "Event", plural: "events" };

export type NetworkPolicy = BuiltIn<"NetworkPolicy", k8s.V1NetworkPolicy>;
export const NetworkPolicy: Kind<NetworkPolicy> = {
  apiVersion: "networking.k8s.io/v1",
  kind: "NetworkPolicy",
  plural: "networkpolicies",
};

export interface CustomResourceDefinition extends KubeObject<"CustomResourceDefinition"> {
  readonly spec?: { readonly conversion?: { readonly strategy?: string } | undefined };
  readonly status?: { readonly storedVersions?: readonly string[] | undefined };
}
export const CustomResourceDefinition: Kind<CustomResourceDefinition> = {
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  plural: "customresourcedefinitions",
  clusterScoped: true,
  transform: ({ spec, status, ...rest }) => (
    { ...rest, spec: { conversion: spec?.conversion }, status: { storedVersions: status?.storedVersions } }
  ),
};

export type Certificate = BuiltIn<"Certificate", ICertificate>;
export type CertificateSpec = NonNullable<Certificate["spec"]>;
export const Certificate: Kind<Certificate> = {
  apiVersion: "cert-manager.io/v1",
  kind: "Certificate",
  plural: "certificates",
  transform: ({ status, ...certificate }) => ({ ...certificate, status: status && { conditions: status.conditions } }),
};

export type HTTPProxy = BuiltIn<"HTTPProxy", IHTTPProxy>;

const STRING = { type: "string" };
const FQDN = {
  ...STRING,
  form: {
    pattern: /^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/,
    name: "a host name in lower case, with no scheme, port or final dot",
  },
};
const createOpenSchema = (properties: JsonRecord): JsonRecord => (
  { type: "object", properties, "x-kubernetes-preserve-unknown-fields": true }
);

const VALID_STATUS = { currentStatus: "valid" };

export const HTTPProxy: Kind<HTTPProxy> = {
  apiVersion: "projectcontour.io/v1",
  kind: "HTTPProxy",
  plural: "httpproxies",
  schema: createOpenSchema({
    spec: createOpenSchema({
      ingressClassName: STRING,
      virtualhost: {
        ...createOpenSchema({
          fqdn: FQDN,
          tls: createOpenSchema({ secretName: STRING, passthrough: { type: "boolean" } }),
        }),
        required: ["fqdn"],
      },
    }),
  }),
  /**
   * Drops the unread fields of a user's HTTPProxy, which can be large. An HTTPProxy that Portico applied is kept
   * complete.
   */
  transform(proxy) {
    if (getAppliedHash(proxy)) return proxy;
    const { spec, status, ...rest } = proxy;
    return {
      ...rest,
      spec: { ingressClassName: spec?.ingressClassName, virtualhost: spec?.virtualhost },
      status: status?.currentStatus === "valid" ? VALID_STATUS : undefined,
    };
  },
};

export type DNSRecord = Wire<
  {
    dnsName: string;
    recordType: string;
    targets: string[];
    recordTTL?: number;
    providerSpecific?: { name: string; value: string }[];
  }
>;
export interface DNSEndpoint extends KubeObject<"DNSEndpoint"> {
  readonly spec?: { readonly endpoints?: readonly DNSRecord[] };
  readonly status?: { readonly observedGeneration?: number };
}
export const DNSEndpoint: Kind<DNSEndpoint> = {
  apiVersion: "externaldns.k8s.io/v1alpha1",
  kind: "DNSEndpoint",
  plural: "dnsendpoints",
};
