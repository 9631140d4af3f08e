/** The flags that the four controllers share. The defaults are Skiperator's built-in values. */
import { hostOptions } from "../../../lib/host_ownership/mod.ts";
import { isDnsSubdomain, parseQuantity } from "../../../lib/kube/mod.ts";
import { type Option, option, type OptionValues, podAdditions } from "../../../lib/mod.ts";
import {
  createStringParser,
  MAX_INT32,
  parseBoolean,
  parseHostName,
  parseLabelKey,
  parseNamespaceName,
  parseObjectName,
} from "../../../lib/schema/mod.ts";
import {
  createListParser,
  defineMeshOption,
  parseAnnotation,
  parseCidr,
  parseLabels,
  parseNamespacedRef,
  parseRegistrySecret,
  parseResources,
} from "./flag_parsers.ts";
import { parseDrainPeriod } from "../api/rollout.ts";
import { parseMirror } from "../oci/mirrors.ts";
import { isImageReference } from "../oci/reference.ts";

const NAME = { placeholder: "name" };
const LABELS = { placeholder: "key=value,..." };
const RESOURCES = { placeholder: "resource=quantity,..." };
const LIST = { placeholder: "list" };
const REFERENCE = { placeholder: "namespace/name" };
const ANNOTATION = { placeholder: "key=value", split: false } as const;

const routingOptions = {
  dropPreviousRouting: option.boolean({ help: "Delete the previous routes as soon as the new routes are ready" }),
  mesh: option.choice(["istio", "none"], {
    help: "The service mesh (default: istio under --routing=istio, else none)",
  }),
  gateway: option.custom(parseNamespacedRef, { ...REFERENCE, help: "The Gateway for public hosts, under Gateway API" }),
  internalGateway: option.custom(parseNamespacedRef, { ...REFERENCE, help: "The Gateway for internal hosts" }),
  routeClass: option.custom(parseObjectName, {
    ...NAME,
    help: "The class of Ingresses or HTTPProxies for public hosts",
  }),
  internalRouteClass: option.custom(parseObjectName, { ...NAME, help: "The class for internal hosts" }),
  routeAnnotations: option.list(parseAnnotation, { ...ANNOTATION, help: "An annotation for routes of public hosts" }),
  internalRouteAnnotations: option.list(parseAnnotation, {
    ...ANNOTATION,
    help: "An annotation for routes of internal hosts",
  }),
  routerNamespace: option.custom(parseNamespaceName, {
    ...NAME,
    help: "The namespace of the router's pods, for NetworkPolicies",
  }),
  routerLabels: option.custom(parseLabels, { ...LABELS, help: "The labels of the router's pods" }),
  routerRanges: option.list(parseCidr, { help: "The CIDR ranges of a router that does not run as a pod" }),
  publishDns: option.custom(parseBoolean, {
    help: "Write a DNSEndpoint for each host (default: true, but false under --routing=istio)",
  }),
  dnsTtl: option.integer({ default: "300", min: 1, max: MAX_INT32, help: "The TTL of those records, in seconds" }),
  clusterIssuer: option.custom(parseObjectName, {
    ...NAME,
    default: "cluster-issuer",
    help: "The ClusterIssuer for hosts",
  }),
  internalDomains: defineMeshOption(createListParser(parseHostName), [], {
    ...LIST,
    default: "skip.statkart.no,kartverket-intern.cloud",
    help: "Subdomains of these domains are internal hosts",
  }),
  ...hostOptions,
};

const istioOptions = {
  gatewayNamespace: option.custom(parseNamespaceName, {
    ...NAME,
    default: "istio-gateways",
    help: "The namespace of Istio's ingress gateways and their Certificates",
  }),
  externalGatewayLabels: option.custom(parseLabels, {
    ...LABELS,
    default: "app=istio-ingress-external",
    help: "The labels of Istio's gateway pods for public hosts",
  }),
  internalGatewayLabels: option.custom(parseLabels, {
    ...LABELS,
    default: "app=istio-ingress-internal",
    help: "The labels of Istio's gateway pods for internal hosts",
  }),
  externalParentGateway: option.custom(parseObjectName, {
    ...NAME,
    default: "istio-external",
    help: "The Gateway in that namespace for public hosts with routingProvider: Standard",
  }),
  internalParentGateway: option.custom(parseObjectName, {
    ...NAME,
    default: "istio-internal",
    help: "The Gateway in that namespace for internal hosts with routingProvider: Standard",
  }),
  allowedTlsSecrets: option.list(
    createStringParser((value) => /^[a-z0-9.-]*\*?$/.test(value), "a name, or the start of one followed by *"),
    {
      help: "The Secrets of that namespace that host+secret may name. Each may end in * (default: any)",
    },
  ),
  istioNamespace: option.custom(parseNamespaceName, {
    ...NAME,
    default: "istio-system",
    help: "Istio's own namespace",
  }),
  istiodLabels: option.custom(parseLabels, {
    ...LABELS,
    default: "app=istiod",
    help: "The labels of Istio's control plane",
  }),
  exportServiceEntries: option.boolean({
    default: "true",
    help: "Export ServiceEntries to Istio's and the gateways' namespaces, and not only to the workload's",
  }),
  tracingProvider: defineMeshOption(String, "", {
    ...NAME,
    default: "otel-tracing",
    help: "The mesh's tracing provider",
  }),
};

const podOptions = {
  imagePullSecret: defineMeshOption(parseObjectName, "", {
    ...NAME,
    default: "github-auth",
    help: "The pull secret of every pod",
  }),
  priorityClassPrefix: defineMeshOption(
    createStringParser((value) => isDnsSubdomain(`${value}low`), "the start of an object's name"),
    "",
    {
      placeholder: "text",
      default: "skip-",
      help: "The prefix that forms a PriorityClass name with low, medium or high",
    },
  ),
  runAsUser: option.integer({ default: "150", min: 1, max: MAX_INT32, help: "The user and group id of pods" }),
  drainPeriod: option.custom(parseDrainPeriod, {
    placeholder: "duration",
    default: "10s",
    help: "How long an Application's terminating pod keeps serving, from its next rollout on",
  }),
  defaultRequests: option.custom(parseResources, {
    ...RESOURCES,
    default: "cpu=100m",
    help: "Requests for an Application's containers, where neither they nor a LimitRange set the resource",
  }),
  defaultLimits: option.custom(parseResources, {
    ...RESOURCES,
    help: "Limits for an Application's containers, where neither they nor a LimitRange set one",
  }),
  topologyKeys: option.list(parseLabelKey, {
    help: "Node labels to spread pods over (default: kubernetes.io/hostname)",
  }),
  allowedTolerations: option.list(parseLabelKey, { help: "The keys of the taints that a workload may tolerate" }),
  teamLabel: option.custom(parseLabelKey, {
    ...NAME,
    default: "team",
    help: "The Namespace label that names the team",
  }),
  locallyBuiltImages: option.custom(parseBoolean, { help: "Never pull an Application's images (default: false)" }),
  resolveDigests: option.boolean({ default: "true", help: "Resolve image tags to digests at the registry" }),
  registryMirror: option.list(parseMirror, {
    placeholder: "host=url",
    help: "Send requests for that registry to this URL",
  }),
  ...podAdditions.options,
};

const monitoringOptions = {
  scraperNamespace: defineMeshOption(parseNamespaceName, "", {
    ...NAME,
    default: "grafana-alloy",
    help: "The namespace of the pods that scrape metrics and collect traces. Generation 1 has grafana-agent",
  }),
  scraperLabels: defineMeshOption(
    parseLabels,
    {},
    {
      ...LABELS,
      default: "app.kubernetes.io/instance=alloy,app.kubernetes.io/name=alloy",
      help: "The labels of those pods. Generation 1 has grafana-agent for alloy",
    },
  ),
  serviceMonitorLabels: defineMeshOption(
    parseLabels,
    {},
    {
      ...LABELS,
      default: "instance=primary",
      help: "The labels by which the scraper selects ServiceMonitors and PodMonitors",
    },
  ),
  droppedMetrics: defineMeshOption(createListParser(String), [], {
    ...LIST,
    default: "istio_request_bytes_bucket,istio_response_bytes_bucket,istio_request_duration_milliseconds_bucket",
    help: "Metrics that are dropped, unless a workload sets allowAllMetrics",
  }),
};

const networkOptions = {
  clusterDomain: option.custom(parseHostName, {
    placeholder: "domain",
    default: "cluster.local",
    help: "The cluster's DNS domain, which an external host must not be in",
  }),
  clusterDnsNamespace: option.custom(parseNamespaceName, {
    ...NAME,
    default: "kube-system",
    help: "The namespace of the DNS pods",
  }),
  clusterDnsLabels: option.custom(parseLabels, {
    ...LABELS,
    default: "k8s-app=kube-dns",
    help: "The labels of the DNS pods",
  }),
  clusterDnsRanges: option.list(parseCidr, {
    help: "The CIDR ranges of additional DNS servers, such as a node-local cache",
  }),
  privateRanges: defineMeshOption(createListParser(parseCidr), [], {
    ...LIST,
    default: "10.40.0.0/16,10.142.5.0/28,10.142.3.0/28,10.142.1.0/28",
    help: "Private CIDR ranges to which default-deny allows egress from all pods",
  }),
  excludedRanges: option.list(parseCidr, { help: "Subnets of the first private range to which egress stays denied" }),
};

const cloudOptions = {
  configNamespace: option.custom(parseNamespaceName, {
    ...NAME,
    default: "skiperator-system",
    help: "The namespace of skiperator-config, namespace-exclusions and the registries' Secrets",
  }),
  registrySecrets: option.list(parseRegistrySecret, {
    placeholder: "registry=secret/key",
    help: "The credentials that the namespace controller puts into each namespace's pull secret",
  }),
  gcpWorkloadIdentityPool: option.string({ ...NAME, help: "The cluster's workload identity pool at Google Cloud" }),
  gcpIdentityProvider: option.string({ placeholder: "url", help: "The cluster's identity provider at Google Cloud" }),
  gcpIdentityConfig: option.custom(parseNamespacedRef, {
    ...REFERENCE,
    default: "skiperator-system/gcp-identity-config",
    help: "The ConfigMap with workloadIdentityPool and identityProvider, read if no other setting provides a pool",
  }),
  cloudSqlProxyImage: option.custom(createStringParser(isImageReference, "an image's name"), {
    placeholder: "image",
    default: "gcr.io/cloud-sql-connectors/cloud-sql-proxy",
    help: "The image of the Cloud SQL proxy, without its tag",
  }),
  cloudSqlProxyVersion: option.string({
    placeholder: "tag",
    default: "2.15.1",
    help: "The tag of the Cloud SQL proxy image, unless a workload sets one",
  }),
  cloudSqlProxyUser: option.integer({
    default: "200",
    min: 1,
    max: MAX_INT32,
    help: "The user and group id of the Cloud SQL proxy",
  }),
  idportenFallbackUrl: option.custom(
    createStringParser((value) => URL.parse(value)?.protocol === "https:", "an https URL"),
    {
      placeholder: "url",
      default: "https://kartverket.no",
      help: "The address of an ID-porten client whose Application has no ingress",
    },
  ),
};

/** The options that do not depend on the list of routers. */
export const staticOptions = {
  ...routingOptions,
  ...istioOptions,
  ...podOptions,
  ...monitoringOptions,
  ...networkOptions,
  ...cloudOptions,
  // These two flags can be passed without a value, and are `undefined` if they are not passed.
  publishDns: { ...routingOptions.publishDns, isSwitch: true },
  locallyBuiltImages: { ...podOptions.locallyBuiltImages, isSwitch: true },
};

type Options = Readonly<Record<"routing" | "previousRouting", Option<string | undefined>>> & typeof staticOptions;
export type Settings = OptionValues<Options>;

/** Returns all options. `routerNames` are the allowed values of `--routing` and `--previous-routing`. */
export function createOptions(routerNames: readonly string[]): Options {
  return {
    routing: option.choice(routerNames, { help: "The router that forwards requests to the pods (default: istio)" }),
    previousRouting: option.choice(routerNames, {
      help: "The previous --routing. Its routes are kept until the new routes are ready and the DNS records have moved",
    }),
    ...staticOptions,
  };
}

/** Returns the name of the current router, followed by that of the previous router during a migration. */
export function getConfiguredRouters({ routing = "istio", previousRouting }: Settings): string[] {
  return previousRouting ? [routing, previousRouting] : [routing];
}

/** Returns whether Istio's kinds are watched. That includes a migration away from Istio's routing. */
export function mayUseIstio(settings: Settings): boolean {
  return settings.mesh === undefined ? getConfiguredRouters(settings).includes("istio") : settings.mesh === "istio";
}

/** Returns an error message if `settings` has an invalid combination of flags, and otherwise `undefined`. */
export function validateOptions(settings: Settings): string | undefined {
  const { routing = "istio", previousRouting, dropPreviousRouting, routerLabels, routerNamespace } = settings;
  if (previousRouting === routing) return "Cannot use --previous-routing: it is the same as --routing";
  if (dropPreviousRouting && !previousRouting) return "Cannot use --drop-previous-routing without --previous-routing";
  if (routerLabels && !routerNamespace) return "Cannot use --router-labels without --router-namespace";
  for (const [resource, limit] of Object.entries(settings.defaultLimits ?? {})) {
    const request = settings.defaultRequests[resource];
    if (parseQuantity(request) > parseQuantity(limit)) {
      return `Cannot use --default-limits: ${resource}=${limit} is below ${resource}=${request} of --default-requests`;
    }
  }
}
