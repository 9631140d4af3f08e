/** Parses the field `replicas`: a fixed count, or a range for the autoscaler. */
import { createFieldError, type InvalidInput, MAX_INT32 } from "../../../lib/schema/mod.ts";
import { isRecord, quote } from "../../../lib/util/mod.ts";
import type { Replicas } from "../resources/application/model.ts";
import type { CompatibilityProfile } from "../resources/profile.ts";

const KEYS = ["min", "max", "targetCpuUtilization", "targetMemoryUtilization"];
const DEFAULT_CPU_TARGET = 80;

const isCount = (value: unknown): value is number =>
  typeof value === "number" && Number.isInteger(value) && value >= 0 && value <= MAX_INT32;

/** Returns the count or range in `value`, whose keys match in any letter case. Throws `InvalidInput`. */
export function parseReplicas(value: unknown, { defaultMemoryTarget, reasons }: CompatibilityProfile): Replicas {
  const createError = (rule: string): InvalidInput =>
    createFieldError("spec.replicas", value, rule, reasons.invalidReplicas);
  const formatRule = `is neither an integer nor a map of integers under ${KEYS.join(", ")}`;
  if (isCount(value)) return { min: value };
  if (value !== undefined && !isRecord(value)) throw createError(formatRule);
  const counts = new Map(Object.entries(value ?? {}).map(([key, count]) => [key.toLowerCase(), count]));
  const unknown = Object.keys(value ?? {}).find((key) =>
    !KEYS.some((known) => known.toLowerCase() === key.toLowerCase())
  );
  if (unknown !== undefined) throw createError(`has the key ${quote(unknown)}, which is not one of ${KEYS.join(", ")}`);
  const [min = 2, max = 5, cpu = 0, memory = 0] = KEYS.map((key) => counts.get(key.toLowerCase()));
  if (!isCount(min) || !isCount(max) || !isCount(cpu) || !isCount(memory)) throw createError(formatRule);
  if (min === 0 || min >= max) return { min };
  // Under a profile whose default is CPU alone, a memory target is added to the CPU target.
  const chosen = defaultMemoryTarget === undefined
    ? { cpu: cpu || DEFAULT_CPU_TARGET, memory }
    : cpu || memory
    ? { cpu, memory }
    : { cpu: DEFAULT_CPU_TARGET, memory: defaultMemoryTarget };
  return { min, autoscaling: { max, targets: Object.entries(chosen).filter(([, percent]) => percent > 0) } };
}
