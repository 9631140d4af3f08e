import { setTimeout as sleep } from "node:timers/promises";
import { assertCheckPasses } from "./assert.ts";

export { sleep };

export const WAIT_SECONDS = Number(Deno.env.get("TEST_WAIT_SECONDS") ?? 60);

/** An error that makes `waitUntil` fail immediately, because a retry cannot succeed. */
export class TerminalError extends Error {}

/**
 * Calls `check` until it returns a truthy value, or returns `undefined` after assertions from `./assert.ts` that all
 * pass. Resolves to that result. After a timeout of `seconds`, throws the most recent error.
 */
export async function waitUntil<T>(
  check: () => T | Promise<T>,
  { seconds = WAIT_SECONDS } = {},
): Promise<NonNullable<Exclude<T, false>>> {
  const deadline = performance.now() + seconds * 1000;
  for (let delayMs = 10;; delayMs = Math.min(delayMs * 1.5, 200)) {
    try {
      return await assertCheckPasses(
        check,
        () => `The check is still false after ${seconds} s: ${check}`,
      ) as NonNullable<
        Exclude<T, false>
      >;
    } catch (error) {
      if (error instanceof TerminalError || performance.now() > deadline) throw error;
    }
    await sleep(delayMs);
  }
}
