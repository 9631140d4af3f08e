/** The router for a plain Ingress. It cannot rewrite, reject or split requests, and its class decides on redirects. */
import {
  type ClusterReader,
  type Diagnosis,
  diagnosis,
  getLoadBalancerAddresses,
  listIngressClassNames,
  validateIngressClass,
} from "../../../lib/diagnostics/mod.ts";
import { formatObjectRef, Ingress, type KubeObject } from "../../../lib/kube/mod.ts";
import type { FieldError } from "../../../lib/schema/mod.ts";
import { getSpecAndMetadata } from "../api/kinds.ts";
import type { Settings } from "../config/options.ts";
import { defineBuilder, type DesiredObject } from "../resources/builder.ts";
import { createWaiting } from "../resources/readiness.ts";
import { getTlsSecretName, perHostCertificateBuilder } from "./certificates.ts";
import {
  filterHostsWithoutClass,
  getRouteClass,
  getRouteNamePrefix,
  rejectRetries,
  rejectSharing,
  type RouteConfig,
} from "./route_config.ts";
import { defineRouter } from "./router.ts";

function getIngressName(config: RouteConfig, isInternal: boolean): string {
  return `${getRouteNamePrefix(config)}-${isInternal ? "internal" : "ingress"}`;
}

function hasIngressName({ metadata }: KubeObject, config: RouteConfig): boolean {
  return [false, true].some((isInternal) => metadata.name === getIngressName(config, isInternal));
}

/** Returns the Ingress for the internal or for the public hosts, or an empty list if it would route nothing. */
function buildIngress(config: RouteConfig, isInternal: boolean): DesiredObject<Ingress>[] {
  const hosts = config.hosts.filter((host) => host.isInternal === isInternal);
  const paths = config.routes.flatMap(({ path, backends: [backend] }) =>
    backend
      ? [{ path, pathType: "Prefix", backend: { service: { name: backend.service, port: { number: backend.port } } } }]
      : []
  );
  if (hosts.length === 0 || paths.length === 0) return [];
  const { name: ingressClassName, annotations } = getRouteClass(config, isInternal);
  return [{
    metadata: { name: getIngressName(config, isInternal), annotations },
    spec: {
      ingressClassName,
      tls: hosts.map((host) => ({ hosts: [host.name], secretName: getTlsSecretName(host) })),
      rules: hosts.map(({ name }) => ({ host: name, http: { paths } })),
    },
  }];
}

const ingressBuilder = defineBuilder(Ingress, {
  status: { key: "Ingress", fields: ["spec.ingresses"] },
  watch: () => ({
    predicate: (ingress) => [getSpecAndMetadata(ingress), getLoadBalancerAddresses(ingress)],
  }),
  // Admission sets the default class, which must not be reverted as drift.
  policy: () => ({ releasedFields: [["spec", "ingressClassName"]] }),
  isGenerated: hasIngressName,
  build: (config: RouteConfig) => [false, true].flatMap((isInternal) => buildIngress(config, isInternal)),
  checkReadiness: (ingress) =>
    getLoadBalancerAddresses(ingress).length > 0
      ? undefined
      : createWaiting("RouteNotAccepted", `${formatObjectRef(ingress)} has no address from its ingress controller yet`),
});

function* validateIngress(config: RouteConfig): Generator<FieldError> {
  yield* rejectRetries(config);
  yield* rejectSharing(config);
  for (const { field, path, rewritesPrefix, backends } of config.routes) {
    if (rewritesPrefix && path !== "/") {
      yield { field: `${field}.rewriteUri`, rule: "cannot be used, since an Ingress has no rewrite" };
    }
    if (backends.length > 1) yield { field, rule: "cannot have several backends, since an Ingress has no weights" };
  }
}

async function* checkIngressClasses(reader: ClusterReader, settings: Settings): AsyncGenerator<Diagnosis> {
  const { routeClass, internalRouteClass, routeAnnotations } = settings;
  // The class that identifies a source of ingress-merge needs no IngressClass.
  const isMerged = routeAnnotations.some(([key]) => key.startsWith("merge.ingress.kubernetes.io/"));
  for (const name of [...isMerged ? [] : [routeClass], ...internalRouteClass ? [internalRouteClass] : []]) {
    const error = await validateIngressClass(reader, name);
    if (!error) continue;
    yield diagnosis.blocking(
      `No ingress controller would serve the routes: ${error}`,
      "Name one that exists: kubectl get ingressclasses",
    );
  }
}

export const ingressRouter = defineRouter({
  builders: [perHostCertificateBuilder, ingressBuilder],
  validate: validateIngress,
  readModel: (config, _cache, problems) => filterHostsWithoutClass(config, problems),
  isInUse: (config, cache) => cache.listOwned(Ingress).some((live) => hasIngressName(live, config)),
  getAddresses({ isInternal }, config, cache) {
    const ref = { namespace: config.namespace, name: getIngressName(config, isInternal) };
    return getLoadBalancerAddresses(cache.get(Ingress, ref));
  },
  diagnostics: {
    product: "ingress controller",
    check: checkIngressClasses,
    suggestFlags: async (reader) =>
      (await listIngressClassNames(reader)).map((name) => `--routing=ingress --route-class=${name}`),
  },
});
