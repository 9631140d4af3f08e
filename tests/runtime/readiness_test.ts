import { Failure } from "../../lib/mod.ts";
import { deriveReadiness } from "../../lib/runtime/readiness.ts";
import assert from "../support/assert.ts";

const createFailure = (message: string, retry: "backoff" | "never") => new Failure("WriteFailed", message, { retry });
function formatReadiness(...failures: Failure[]): string {
  const { state, message } = deriveReadiness({ problems: [], steps: [], failures, progress: undefined });
  return `${state} ${message}`;
}

Deno.test("a transient failure is Reconciling, and a failure that requires the user takes precedence", () => {
  assert.equal(formatReadiness(createFailure("b", "backoff"), createFailure("a", "backoff")), "reconciling a");
  assert.equal(formatReadiness(createFailure("a", "backoff"), createFailure("b", "never")), "stalled b");
});

Deno.test("a child that waits to be written keeps its owner from being ready", () => {
  const steps = [{ kind: "Secret", name: "shop/key", result: "waiting" }] as const;
  assert.equal(deriveReadiness({ problems: [], steps, failures: [], progress: undefined }).state, "reconciling");
});
