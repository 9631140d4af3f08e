import assert from "../../../tests/support/assert.ts";
import { createRef, type Json } from "../../../tests/support/mod.ts";
import type { Examples, Scope } from "../examples.ts";

const PREFIX = "merge.ingress.kubernetes.io";

function buildConfigMap({ namespace, tag }: Scope, group: string, data: Json = {}): Json {
  // A group with a generated name would avoid a foreign Ingress, and would correctly keep the alternative name.
  const name = group === "named" ? { name: `balancer-${tag}` } : {};
  return {
    ...createRef("ConfigMap", namespace, `${group}-${tag}`),
    data: { ingressClassName: "alb", ...name, ...data },
  };
}

function buildRule(host: string, paths: string[]): Json {
  const backend = { service: { name: "web", port: { number: 80 } } };
  return { host, http: { paths: paths.map((path) => ({ path, pathType: "Prefix", backend })) } };
}

function buildSource(
  { namespace, tag }: Scope,
  name: string,
  group: string,
  paths = ["/"],
  annotations: Json = {},
): Json {
  const host = `${name}.${tag}.example.org`;
  return {
    kind: "Ingress",
    metadata: {
      namespace,
      name: `${name}-${tag}`,
      annotations: { [`${PREFIX}/config`]: `${group}-${tag}`, ...annotations },
    },
    spec: { ingressClassName: "merge", rules: [buildRule(host, paths)], tls: [{ hosts: [host], secretName: name }] },
  };
}

const getGroup = ({ metadata }: Json) => metadata.annotations?.[`${PREFIX}/from-config`];

export const examples: Examples = {
  controller: "ingress-merge",
  buildForeignObjects: ({ namespace }) => [
    {
      ...createRef("Ingress", namespace, "by-hand"),
      spec: { ingressClassName: "alb", rules: [buildRule("x.example.org", ["/"])] },
    },
  ],
  created: (scope) => [
    buildConfigMap(scope, "named"),
    buildConfigMap(scope, "plain"),
    buildConfigMap(scope, "spare"),
    buildSource(scope, "shop", "named"),
    buildSource(scope, "blog", "named"),
    buildSource(scope, "docs", "plain"),
    buildSource(scope, "wiki", "named"),
  ],
  changed: (scope) => [
    buildConfigMap(scope, "named", { annotations: "scheme: internal" }),
    buildConfigMap(scope, "plain"),
    buildConfigMap(scope, "spare"),
    buildSource(scope, "shop", "named", ["/", "/cart"]),
    buildSource(scope, "blog", "spare"),
    buildSource(scope, "docs", "named"),
  ],
  counts: { created: { ingresses: 2 }, changed: { ingresses: 2 } },
  valid: (scope) => [
    buildConfigMap(scope, "plain", { labels: "team: web" }),
    buildSource(scope, "shop", "plain", ["/a", "/b"], { [`${PREFIX}/priority`]: "5" }),
    buildSource(scope, "wiki", "spare"),
    {
      ...buildSource(scope, "blog", "named"),
      spec: { ingressClassName: "merge", rules: [buildRule("blog.example.org", ["/"])] },
    },
  ],
  invalid: (scope) => [
    buildConfigMap(scope, "named", { labels: "[oops" }),
    buildConfigMap(scope, "plain", { backend: "no backend" }),
    buildSource(scope, "shop", "named", ["/"], { [`${PREFIX}/priority`]: "first" }),
    buildSource(scope, "docs", "absent"),
  ],
  large: (scope, size) => [
    buildConfigMap(scope, "plain"),
    buildSource(scope, "shop", "plain", Array.from({ length: size }, (_, i) => `/${i}`)),
  ],
  /** Assigns an address to each result, as an ingress controller does. */
  async simulateDependency(cluster, objects) {
    const waiting = objects.filter((object) => getGroup(object) && !object.status?.loadBalancer?.ingress);
    for (const result of waiting) {
      await cluster.putStatus(result, {
        loadBalancer: { ingress: [{ hostname: `${result.metadata.name}.lb.example` }] },
      });
    }
    return waiting.length > 0;
  },
  assertInvariants(objects) {
    for (const [group, results] of Map.groupBy(objects.filter(getGroup), getGroup)) {
      assert(results.length === 1, `There is a second load balancer for ${group}`);
    }
  },
  isCollisionFree: (result) => getGroup(result) && !getGroup(result).startsWith("named"),
};
