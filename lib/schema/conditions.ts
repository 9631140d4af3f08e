import * as v from "valibot";

/** Returns the schema entries for the status fields that `buildKStatus` writes. */
export function createKStatusEntries(): v.ObjectEntries {
  const stringSchema = v.string();
  const generation = v.optional(
    v.pipe(v.number(), v.integer(), v.description("The metadata.generation that this status describes")),
  );
  const condition = v.object({
    type: stringSchema,
    status: v.picklist(["True", "False", "Unknown"]),
    reason: stringSchema,
    message: stringSchema,
    lastTransitionTime: v.pipe(stringSchema, v.metadata({ format: "date-time" })),
    observedGeneration: generation,
  });
  return {
    observedGeneration: generation,
    conditions: v.optional(
      v.pipe(
        v.array(condition),
        v.metadata({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"] }),
        v.description("Ready, and also Reconciling or Stalled while Ready is False"),
      ),
    ),
  };
}
