/**
 * Runs the tests of one file concurrently, although Deno runs them in sequence: the first test starts all that are
 * selected, and each then waits for its own result.
 */
import { parseArgs } from "node:util";

/** Deno does not expose `--filter` to tests, so it is read from the command line. */
function matchesFilter(name: string): boolean {
  const args = Deno.readTextFileSync("/proc/self/cmdline").split("\0");
  const { filter } = parseArgs({ args, options: { filter: { type: "string" } }, strict: false }).values;
  if (typeof filter !== "string") return true;
  return /^\/.*\/$/.test(filter) ? new RegExp(filter.slice(1, -1)).test(name) : name.includes(filter);
}

interface ScheduledTest {
  readonly name: string;
  readonly body: () => Promise<void>;
  result?: Promise<void>;
}

export class TestScheduler {
  readonly #tests: ScheduledTest[] = [];
  readonly #waiting: (() => void)[] = [];

  constructor(private freeSlotCount: number) {}

  registerTest(name: string, body: () => Promise<void>): void {
    const test: ScheduledTest = { name, body };
    this.#tests.push(test);
    Deno.test({ name, sanitizeOps: false, sanitizeResources: false }, () => {
      const result = this.#startTest(test);
      // A rejection is reported when Deno reaches that test.
      for (const other of this.#tests) if (matchesFilter(other.name)) this.#startTest(other).catch(() => {});
      return result;
    });
  }

  #startTest(test: ScheduledTest): Promise<void> {
    return test.result ??= this.#runInSlot(test.body);
  }

  async #runInSlot(body: () => Promise<void>): Promise<void> {
    if (this.freeSlotCount > 0) this.freeSlotCount--;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    try {
      await body();
    } finally {
      const startNext = this.#waiting.shift();
      if (startNext) startNext();
      else this.freeSlotCount++;
    }
  }
}
