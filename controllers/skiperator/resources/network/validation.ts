/** Validates the access rules of a workload, as far as that depends on its compatibility profile. */
import { isLabelValue } from "../../../../lib/kube/mod.ts";
import type { FieldError } from "../../../../lib/schema/mod.ts";
import type { NetworkInput } from "./model.ts";

export function* findAccessRuleErrors({ spec: { accessPolicy }, profile }: NetworkInput): Generator<FieldError> {
  const policies = {
    inbound: accessPolicy?.inbound,
    outbound: profile.selectsEgressByApp ? accessPolicy?.outbound : undefined,
  };
  for (const [direction, policy] of Object.entries(policies)) {
    for (const [index, rule] of (policy?.rules ?? []).entries()) {
      const field = `spec.accessPolicy.${direction}.rules[${index}]`;
      for (const key of ["application", "namespace"] as const) {
        if (!isLabelValue(rule[key] ?? "")) yield { field: `${field}.${key}`, value: rule[key], rule: "is not a name" };
      }
      const hasInvalidRange = rule.ports?.some(({ port, endPort }) =>
        endPort !== undefined && !(Number(port) <= endPort)
      );
      if (hasInvalidRange) yield { field: `${field}.ports`, rule: "has an endPort without a lower port number" };
    }
  }
}
