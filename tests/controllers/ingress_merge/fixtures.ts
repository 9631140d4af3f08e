/** Object builders for the ingress-merge tests, and a helper for one group in a cluster. */
import assert from "../../support/assert.ts";
import { type Cluster, createRef, type Json, waitUntil } from "../../support/mod.ts";

export const CONFIG = "merge.ingress.kubernetes.io/config";
export const PRIORITY = "merge.ingress.kubernetes.io/priority";
export const RESULT = "merge.ingress.kubernetes.io/result";
export const FROM_CONFIG = "merge.ingress.kubernetes.io/from-config";
export const CLASS = "kubernetes.io/ingress.class";

export const buildBackend = (name: string, number = 80) => ({ service: { name, port: { number } } });
export const buildAddressStatus = (ip: string) => ({ loadBalancer: { ingress: [{ ip }] } });
export const buildAnnotationPatch = (annotations: Json) => ({ metadata: { annotations } });

export function buildRule(host: string, paths = ["/"], service = "web"): Json {
  return { host, http: { paths: paths.map((path) => ({ path, pathType: "Prefix", backend: buildBackend(service) })) } };
}

/** Returns a source of the group `lb`, with `slots` paths for `<name>.example.com` unless `spec` has other rules. */
export function buildSource(
  namespace: string,
  name: string,
  { slots = 1, annotations, labels, ...spec }: Json = {},
): Json {
  const paths = Array.from({ length: slots }, (_, index) => `/${index || ""}`);
  return {
    apiVersion: "networking.k8s.io/v1",
    kind: "Ingress",
    metadata: { namespace, name, labels, annotations: { [CONFIG]: "lb", ...annotations } },
    spec: { ingressClassName: "merge", rules: [buildRule(`${name}.example.com`, paths)], ...spec },
  };
}

export function buildConfigMap(namespace: string, data: Json = {}, metadata: Json = {}): Json {
  return { apiVersion: "v1", kind: "ConfigMap", metadata: { namespace, name: "lb", ...metadata }, data };
}

export const getOwnerNames = ({ metadata }: Json): string[] =>
  (metadata.ownerReferences ?? []).map(({ name }: Json) => name);
export const getRoutes = ({ spec }: Json): string[] =>
  (spec.rules ?? []).flatMap(({ host = "", http }: Json) => http?.paths.map(({ path }: Json) => host + path) ?? host);

export class TestGroup {
  constructor(readonly cluster: Cluster, readonly namespace: string) {}

  /** Creates a group in a new namespace, with a ConfigMap if `data` is provided. */
  static async create(cluster: Cluster, data?: Json, metadata?: Json): Promise<TestGroup> {
    const group = new TestGroup(cluster, await cluster.createNamespace());
    if (data) await group.configure(data, metadata);
    return group;
  }

  get config(): Json {
    return createRef("ConfigMap", this.namespace, "lb");
  }

  getIngressRef(name: string): Json {
    return createRef("Ingress", this.namespace, name);
  }

  configure(data: Json, metadata?: Json): Promise<Json> {
    return this.cluster.apply(buildConfigMap(this.namespace, data, metadata));
  }

  addSource(name: string, options?: Json): Promise<Json> {
    return this.cluster.apply(buildSource(this.namespace, name, options));
  }

  async listResults(): Promise<Json[]> {
    const all = await this.cluster.list("Ingress", this.namespace);
    return all.filter(({ metadata }) => metadata.annotations?.[RESULT] === "true");
  }

  /**
   * Waits until each result has exactly one of the `members` lists as its owners. Resolves to the results in that
   * order.
   */
  waitForMembers(...members: string[][]): Promise<Json[]> {
    return waitUntil(async () => {
      const results = await this.listResults();
      assert.deepEqual(results.map(getOwnerNames).sort(), members.toSorted());
      return members.map((names) => results.find((result) => getOwnerNames(result).join() === names.join()));
    });
  }

  async waitForAddress(name: string, ip: string): Promise<void> {
    await this.cluster.waitFor(
      this.getIngressRef(name),
      ({ status }) => assert.deepEqual(status, buildAddressStatus(ip)),
    );
  }
}
