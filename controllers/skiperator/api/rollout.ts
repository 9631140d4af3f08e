/** The field `rollout`, which configures how pods are replaced. */
import * as v from "valibot";
import { optional, parseDuration, withRules } from "../../../lib/schema/mod.ts";
import { quote } from "../../../lib/util/mod.ts";

export const MAX_DRAIN_SECONDS = 3600;

/** Returns the duration `input` in seconds, rounded up. Throws if it is invalid or exceeds `MAX_DRAIN_SECONDS`. */
export function parseDrainPeriod(input: string): number {
  const seconds = Math.ceil(parseDuration(input.trim()) / 1000);
  if (seconds > MAX_DRAIN_SECONDS) throw new Error(`${quote(input)} is longer than 1h`);
  return seconds;
}

function isDrainPeriod(value: string): boolean {
  try {
    return parseDrainPeriod(value) >= 0;
  } catch {
    return false;
  }
}

const drainPeriod = withRules(v.pipe(v.string(), v.maxLength(32)), {
  message: "is not a duration from 0s to 1h, such as 10s",
  cel:
    `self.trim().matches('^(0|([0-9]+([.][0-9]+)?(ms|s|m|h))+)$') && duration(self.trim()) <= duration('${MAX_DRAIN_SECONDS}s')`,
  isSatisfied: isDrainPeriod,
});

export const rollout = optional(
  v.strictObject({
    drainPeriod: optional(drainPeriod, "How long a terminating pod keeps serving; --drain-period by default"),
    defaultProbe: optional(
      v.boolean(),
      "Whether a Deployment without a readiness probe gets a TCP probe of its main port",
    ),
  }),
  "How pods are replaced without a failed request",
);
