import assert from "../../../tests/support/assert.ts";
import type { Json } from "../../../tests/support/mod.ts";
import type { Scenario } from "../scenario.ts";

const ADDRESS = "203.0.113.20";

const listRoutes = ({ spec }: Json): string[] =>
  spec.rules.flatMap(({ host, http }: Json) => http.paths.map(({ path }: Json) => host + path));

export const scenario: Scenario = {
  controller: "ingress-merge",
  title: "Three Ingresses on one load balancer (the demo supplies its address, as an ingress controller would)",
  async verifyResults(cluster) {
    const { merge: sources = [], alb: results = [] } = Object.groupBy(
      await cluster.list("Ingress", "media"),
      ({ spec }) => spec.ingressClassName as string,
    );
    assert.deepEqual(results.map(listRoutes), [[
      "media.example.com/uploads",
      "media.example.com/",
      "video.example.com/",
    ]]);
    const [result] = results;
    assert.deepEqual(result.spec.tls, [{ hosts: ["media.example.com", "video.example.com"], secretName: "media-tls" }]);
    const status = { loadBalancer: { ingress: [{ ip: ADDRESS }] } };
    await cluster.putStatus(result, status);
    assert.deepEqual(sources.map((source) => source.status), [status, status, status]);
    const source = await cluster.get({ kind: "ConfigMap", metadata: { namespace: "media", name: "public" } });
    return [{ source, created: [[result, `${listRoutes(result).join(", ")} → ${ADDRESS}`]] }];
  },
  suggestions: [
    ["See the sources and their result, all at one address", "kubectl -n media get ingresses"],
    [
      "Break the ConfigMap: the result stays as it is, and an Event says why",
      `kubectl -n media patch configmap public -p '{"data":{"labels":"[oops"}}' && kubectl -n media events`,
    ],
  ],
};
