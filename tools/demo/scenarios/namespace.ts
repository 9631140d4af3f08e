import assert from "../../../tests/support/assert.ts";
import { createRef } from "../../../tests/support/mod.ts";
import type { Scenario } from "../scenario.ts";

export const scenario: Scenario = {
  controller: "namespace",
  title: "Every namespace that is not excluded is closed by default",
  flags: ["--routing=ingress"],
  async verifyResults(cluster) {
    const policy = await cluster.get(createRef("NetworkPolicy", "tenant-a", "default-deny"));
    assert.deepEqual(policy.spec.policyTypes, ["Ingress", "Egress"]);
    assert.deepEqual(await cluster.list("NetworkPolicy", "kube-system"), []);
    return [{
      source: createRef("Namespace", "", "tenant-a"),
      created: [[policy, "admits nothing, and allows DNS and public addresses"]],
    }];
  },
  suggestions: [],
};
