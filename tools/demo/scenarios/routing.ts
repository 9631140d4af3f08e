import assert from "../../../tests/support/assert.ts";
import { createRef, type Json } from "../../../tests/support/mod.ts";
import type { Scenario } from "../scenario.ts";

export const scenario: Scenario = {
  controller: "routing",
  title: "One host whose paths go to several Applications",
  requires: "application",
  async verifyResults(cluster) {
    const [source, ingress] = await Promise.all(
      [createRef("Routing", "bookshop", "api"), createRef("Ingress", "bookshop", "api-routing-ingress")].map((item) =>
        cluster.get(item)
      ),
    );
    const paths = ingress.spec.rules[0].http.paths.map(({ path, backend }: Json) =>
      `${path} to ${backend.service.name}`
    );
    assert.deepEqual(paths, ["/catalogue to catalogue", "/ to storefront"]);
    return [{ source, created: [[ingress, paths.join(", ")]] }];
  },
  suggestions: [],
};
