/** The router for Gateway API that generates a ListenerSet and a Certificate for each host. */
import {
  Certificate,
  compareByCreationTime,
  formatObjectRef,
  getObjectKey,
  type KubeObject,
  type ObjectRef,
  type Readiness,
  Secret,
} from "../../../../lib/kube/mod.ts";
import { defineIndex, invalid, type Problem, type Reader, source, type SourceOptions } from "../../../../lib/mod.ts";
import { quote } from "../../../../lib/util/mod.ts";
import { belongsTo } from "../../compat/adoption.ts";
import type { Settings } from "../../config/options.ts";
import { defineBuilder, type DesiredObject, VENDOR_KIND } from "../../resources/builder.ts";
import { isManagedBySkiperator, isSharedObject } from "../../resources/metadata.ts";
import { appendChecksum, hashHost, isPerHostName } from "../../resources/names.ts";
import type { Peer } from "../../resources/network/peers.ts";
import { createWaiting } from "../../resources/readiness.ts";
import {
  defineCertificateBuilder,
  getCertificateName,
  hasCertificateName,
  type NamedMetadata,
} from "../certificates.ts";
import { filterHosts, getRouteNamePrefix, type Host, type RouteConfig } from "../route_config.ts";
import { defineRouter, getSharedLabels, type Router } from "../router.ts";
import { checkGateways } from "./checks.ts";
import {
  describeGatewayError,
  describeListenerSetError,
  Gateway,
  GATEWAY_GROUP,
  HTTPRoute,
  type Listener,
  ListenerSet,
  type ParentRef,
} from "./kinds.ts";
import {
  createGatewaySource,
  createParentFunctions,
  filterHostsWithoutParent,
  getGatewayRef,
  type ParentSelector,
} from "./parents.ts";
import {
  buildRedirectRules,
  buildRules,
  defineRouteBuilder,
  filterOverlappingRoutes,
  hasRoute,
  validateHttpRoutes,
} from "./routes.ts";
import { gatewayApiHostRules, listHttpRouteClaims } from "./trace.ts";

type GeneratedKind = typeof Certificate | typeof ListenerSet | typeof HTTPRoute;
type PrerequisiteKind = typeof Gateway | typeof Secret;

interface Variant {
  /** Appended to the prefix of each name, so that the objects of two variants can coexist during a migration. */
  readonly nameSuffix: string;
  readonly getParentRef: ParentSelector;
  getPeers?(config: RouteConfig): Peer[][];
}

const ANY_HOST = "*";
const listenerSetsByHost = defineIndex(
  ListenerSet,
  (set) => isManagedBySkiperator(set) ? set.spec?.listeners.map(({ hostname }) => hostname || ANY_HOST) ?? [] : [],
);

const getSharedListenerSetName = (host: string): string => `shared-listener-${hashHost(host)}`;
const getSharedRedirectName = (host: string): string => `shared-${hashHost(host)}-redirect`;
const getSharedCertificateName = (host: string): string => appendChecksum(`shared-${hashHost(host)}-routing-ingress`);

const getRouteName = (variant: Variant, config: RouteConfig): string => getRouteNamePrefix(config) + variant.nameSuffix;
const getRedirectName = (variant: Variant, config: RouteConfig): string => `${getRouteName(variant, config)}-redirect`;
const getListenerSetPrefix = (variant: Variant, config: RouteConfig): string =>
  `${getRouteName(variant, config)}-listener-`;

/** Returns the namespace of the objects that shared Routings have in common, which is that of the public Gateway. */
function getSharedNamespace({ getParentRef }: Variant, settings: Settings): string {
  return getParentRef(settings, false)?.namespace ?? "";
}

function getSharedMetadata(variant: Variant, { settings }: RouteConfig, host: string, name: string): NamedMetadata {
  return { name, namespace: getSharedNamespace(variant, settings), labels: getSharedLabels(host), style: "shared" };
}

function getListenerSetMetadata(variant: Variant, config: RouteConfig, host: string): NamedMetadata {
  return config.isShared
    ? getSharedMetadata(variant, config, host, getSharedListenerSetName(host))
    : { name: getListenerSetPrefix(variant, config) + hashHost(host) };
}

function getCertificateMetadata(variant: Variant, config: RouteConfig, host: string): NamedMetadata {
  return config.isShared
    ? getSharedMetadata(variant, config, host, getSharedCertificateName(host))
    : { name: getCertificateName(config.object, host) };
}

function buildListenerSet(variant: Variant, config: RouteConfig, host: Host): DesiredObject<ListenerSet> {
  const { name: hostname, secret = getCertificateMetadata(variant, config, hostname).name } = host;
  const allowRoutesFrom = (from: "Same" | "All"): Pick<Listener, "allowedRoutes"> =>
    config.isShared ? { allowedRoutes: { namespaces: { from } } } : {};
  const tls = { mode: "Terminate" as const, certificateRefs: [{ name: secret }] };
  return {
    host,
    metadata: getListenerSetMetadata(variant, config, hostname),
    spec: {
      parentRef: variant.getParentRef(config.settings, host.isInternal) ?? { name: "" },
      listeners: [
        { name: "http", hostname, port: 80, protocol: "HTTP", ...allowRoutesFrom("Same") },
        { name: "https", hostname, port: 443, protocol: "HTTPS", tls, ...allowRoutesFrom("All") },
      ],
    },
  };
}

/** Returns the route to the backends, followed by the redirect to HTTPS if `config` has one. */
function buildRoutes(variant: Variant, config: RouteConfig): DesiredObject<HTTPRoute>[] {
  const hostnames = config.hosts.map(({ name }) => name);
  const buildParentRefs = (sectionName: string, isSameNamespace: boolean): ParentRef[] =>
    hostnames.map((host) => {
      const { name, namespace } = getListenerSetMetadata(variant, config, host);
      const { kind } = ListenerSet;
      return { group: GATEWAY_GROUP, kind, name, namespace: isSameNamespace ? undefined : namespace, sectionName };
    });
  const route = {
    metadata: { name: getRouteName(variant, config) },
    spec: { hostnames, parentRefs: buildParentRefs("https", false), rules: buildRules(config) },
  };
  if (!config.redirectsToHttps) return [route];
  // Only a Routing can be shared, and it has one host.
  const [host = ""] = hostnames;
  const metadata = config.isShared
    ? getSharedMetadata(variant, config, host, getSharedRedirectName(host))
    : { name: getRedirectName(variant, config) };
  const spec = { hostnames, parentRefs: buildParentRefs("http", true), rules: buildRedirectRules(308) };
  return [route, { metadata, spec }];
}

function checkListenerSetReadiness(set: ListenerSet): Readiness | undefined {
  const error = describeListenerSetError(set);
  return error ? createWaiting("ListenerNotReady", `${formatObjectRef(set)} ${error}`) : undefined;
}

/** Returns a problem if another owner has a listener for `host`, unless this owner's listener already exists. */
function findListenerConflict(
  variant: Variant,
  config: RouteConfig,
  host: Host,
  cache: Reader<typeof ListenerSet>,
): Problem | undefined {
  const { object, namespace, settings } = config;
  const desiredKey = getObjectKey({ namespace, ...getListenerSetMetadata(variant, config, host.name) });
  const parentName = variant.getParentRef(settings, host.isInternal)?.name;
  const sets = [host.name, ANY_HOST].flatMap((name) => cache.find(listenerSetsByHost, name))
    .filter(({ spec }) => spec?.parentRef.name === parentName);
  const isOwned = (set: ListenerSet): boolean => set.metadata.namespace === namespace && belongsTo(set, object);
  const [conflicting] = sets.filter((set) => !isOwned(set)).sort(compareByCreationTime);
  if (!conflicting || sets.some(({ metadata }) => getObjectKey(metadata) === desiredKey)) return undefined;
  return invalid("GatewayAPIConflict", `${quote(host.name)} has a listener in ${formatObjectRef(conflicting)}`);
}

function checkGatewayReadiness(ref: ObjectRef, cache: Reader<typeof Gateway>): Readiness | undefined {
  const gateway = cache.get(Gateway, ref);
  const error = gateway ? describeGatewayError(gateway) : "does not exist";
  return error ? createWaiting("GatewayNotReady", `Gateway ${getObjectKey(ref)} ${error}`) : undefined;
}

async function checkSecretReadiness(ref: ObjectRef, cache: Reader<typeof Secret>): Promise<Readiness | undefined> {
  const { type, data } = await cache.load(Secret, ref) ?? {};
  if (type === "kubernetes.io/tls" && data?.["tls.crt"] && data["tls.key"]) return undefined;
  const error = type ? "has no TLS key pair" : "does not exist";
  return createWaiting("CertificateNotReady", `Secret ${getObjectKey(ref)} ${error}`);
}

/** Returns the first parent Gateway or TLS Secret of the hosts that is not ready. */
async function checkPrerequisites(
  variant: Variant,
  config: RouteConfig,
  cache: Reader<PrerequisiteKind>,
): Promise<Readiness | undefined> {
  for (const host of config.hosts) {
    const { name, namespace = config.namespace } = getCertificateMetadata(variant, config, host.name);
    const parentRef = variant.getParentRef(config.settings, host.isInternal) ?? { name: "" };
    const waiting = checkGatewayReadiness(parentRef, cache) ??
      await checkSecretReadiness({ namespace, name: host.secret ?? name }, cache);
    if (waiting) return waiting;
  }
}

function listSharedObjects(host: string, namespace: string, cache: Reader<GeneratedKind>): KubeObject[] {
  return [
    cache.get(HTTPRoute, { namespace, name: getSharedRedirectName(host) }),
    cache.get(ListenerSet, { namespace, name: getSharedListenerSetName(host) }),
    cache.get(Certificate, { namespace, name: getSharedCertificateName(host) }),
  ].flatMap((live) => live && isSharedObject(live) ? [live] : []);
}

export function createListenerSetRouter(variant: Variant): Router<GeneratedKind | PrerequisiteKind> {
  const { getParentRef, getPeers } = variant;
  const getNamespace = (settings: Settings): string => getSharedNamespace(variant, settings);
  const getNames = (config: RouteConfig): string[] => [getRouteName(variant, config), getRedirectName(variant, config)];
  const getWatchOptions = (settings: Settings): SourceOptions => (
    { ...VENDOR_KIND, additionalNamespaces: [getNamespace(settings)] }
  );
  const certificateBuilder = defineCertificateBuilder({
    getMetadata: (config, host) => getCertificateMetadata(variant, config, host),
    isGenerated: (live, config) => live.metadata.namespace === config.namespace && hasCertificateName(live, config),
    watch: getWatchOptions,
  });
  const listenerSetBuilder = defineBuilder(ListenerSet, {
    watch: (settings) => ({
      ...getWatchOptions(settings),
      optionalInDiff: true,
      statusPredicate: describeListenerSetError,
    }),
    isGenerated: ({ metadata }, config: RouteConfig) =>
      isPerHostName(metadata.name, getListenerSetPrefix(variant, config)),
    build: (config: RouteConfig) => config.hosts.map((host) => buildListenerSet(variant, config, host)),
    checkReadiness: checkListenerSetReadiness,
  });
  const routeBuilder = defineRouteBuilder({
    getNames,
    watch: (settings) => ({ ...getWatchOptions(settings), optionalInDiff: true }),
    build: (config: RouteConfig) => buildRoutes(variant, config),
  });
  return defineRouter({
    ...createParentFunctions(getParentRef),
    ...getPeers && { getPeers },
    builders: [certificateBuilder, listenerSetBuilder, routeBuilder],
    getSources: (settings: Settings) => [
      createGatewaySource(getParentRef, settings),
      source(Secret, { watched: false, additionalNamespaces: [getNamespace(settings)] }),
    ],
    validate: validateHttpRoutes,
    readModel(config, cache, problems) {
      const routable = filterHostsWithoutParent(getParentRef, config, problems);
      const available = filterHosts(routable, problems, (host) => findListenerConflict(variant, config, host, cache));
      return filterOverlappingRoutes(available, cache, problems);
    },
    isInUse: (config, cache) => hasRoute(getNames(config), config, cache),
    checkReadiness: (config, cache) => checkPrerequisites(variant, config, cache),
    sharing: {
      getNamespace,
      listObjects: (host, settings, cache) => listSharedObjects(host, getNamespace(settings), cache),
    },
    hostRules: gatewayApiHostRules,
    diagnostics: { product: "Gateway API with ListenerSets", check: checkGateways, listClaims: listHttpRouteClaims },
  });
}

export const listenerSetRouter = createListenerSetRouter({ nameSuffix: "-set", getParentRef: getGatewayRef });
