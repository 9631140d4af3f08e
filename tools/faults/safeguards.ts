/**
 * Mutation tests for the suite: each safeguard is removed from a copy of the bundle, and a specific case must then
 * fail.
 */
import type { FaultCase } from "./case.ts";
import type { Examples } from "./examples.ts";
import type { HarnessOptions } from "./harness.ts";
import { CaseRunner, FAMILIES, formatOnlyFlag, type Result, type Settings } from "./suite.ts";

export interface Safeguard {
  readonly name: string;
  readonly controller: string;
  /** Patterns that each match the bundle exactly once, with their replacements. */
  readonly replacements: readonly (readonly [RegExp, string])[];
  /** The name of the case that must fail. Its error message must match `expectedFailure`. */
  readonly detectingCase: RegExp;
  readonly expectedFailure: RegExp;
}

export const SAFEGUARDS: readonly Safeguard[] = [{
  name: "the ownership check of children",
  controller: "httpproxy",
  replacements: [[/if \(live\) assertOwnership\(/, "void ("]],
  detectingCase: /already have the children's names/,
  expectedFailure: /wrote to a foreign object/,
}, {
  name: "the preconditions of writes",
  controller: "httpproxy",
  replacements: [[/(\.\.\.desired\d*\.metadata,\s+)\.\.\.preconditions\d*/, "$1"], [/preconditions: \{/, "unused: {"]],
  detectingCase: /replace the children during a watch gap/,
  expectedFailure: /wrote to a foreign object/,
}, {
  name: "drift detection",
  controller: "httpproxy",
  replacements: [[/const fieldManagers = getFieldManagers\(live\);/, "return true; $&"]],
  detectingCase: /another client edits/,
  expectedFailure: /differs/,
}, {
  name: "the finalizer",
  controller: "httpproxy",
  replacements: [[/const needsFinalizer = plan\d*\.finalizer[^;]+;/, "const needsFinalizer = false;"]],
  detectingCase: /deleted before the restart/,
  expectedFailure: /dnsendpoints/,
}, {
  name: "the delay between retries",
  controller: "httpproxy",
  replacements: [[/Math\.max\(delay\d*, this\.#retries\.reserve\(\)\)/, "0"]],
  detectingCase: /all writes get 500/,
  expectedFailure: /retry storm/,
}, {
  name: "the wait for Retry-After",
  controller: "ingress-merge",
  replacements: [[/Math\.min\(response\d*\.retryAfterSeconds, /, "Math.min(0, "]],
  detectingCase: /429 and Retry-After/,
  expectedFailure: /Retry-After was not honoured/,
}, {
  name: "the deadline of a watch",
  controller: "ingress-merge",
  replacements: [[/\+ WATCH_GRACE_MS/, "+ 1e9"]],
  detectingCase: /stop delivering events/,
  expectedFailure: /lacks \[ingresses/,
}, {
  name: "the removal of cached objects that a relist lacks",
  controller: "httpproxy",
  replacements: [[/\.\.\.this\.#objects\.keys\(\),\s+\.\.\.this\.#pendingWrites\.keys\(\),/, ""]],
  detectingCase: /children are deleted during a gap/,
  expectedFailure: /lacks \[.*certificates/,
}, {
  name: "the uncached read of an owner whose child was deleted",
  controller: "httpproxy",
  replacements: [[/this\.ownerCheck\.confirmOwners\(/, "void ("]],
  detectingCase: /user's objects lag/,
  expectedFailure: /created an object that is not in the baseline/,
}, {
  name: "the cleanup after a deletion that bypassed the finalizer",
  controller: "httpproxy",
  replacements: [[/(?<!\.)missedFinalizations\d*\.recordFinalizerWrite\(/, "void ("]],
  detectingCase: /finalizers have just been added/,
  expectedFailure: /state has \[dnsendpoints/,
}, {
  name: "the cancellation of work when the Lease is lost",
  controller: "httpproxy",
  // The watch of other installations' Leases would also stop the previous leader.
  replacements: [
    [/ended\.abort\(new Error\("The Lease is lost"\)\);/, ""],
    [/(ownShard\?\.holder !== this\.identity\) return) void 0;/, "$1 [];"],
  ],
  detectingCase: /paused past its Lease/,
  expectedFailure: /without the Lease/,
}];

/** An expected failure either occurs immediately or persists, so a short timeout is sufficient. */
const TIMEOUT_SECONDS = 20;

/** Returns the source code `bundle` without the safeguard. Throws unless each of its patterns matches exactly once. */
export function removeSafeguard(bundle: string, { name, replacements }: Safeguard): string {
  return replacements.reduce((source, [pattern, replacement]) => {
    const matchCount = source.match(new RegExp(pattern, "g"))?.length ?? 0;
    if (matchCount !== 1) throw new Error(`Cannot disable ${name}: ${pattern} matches the bundle ${matchCount} times`);
    return source.replace(pattern, replacement);
  }, bundle);
}

/** Returns the case that must fail without the safeguard. Throws unless `detectingCase` matches exactly one. */
export function findDetectingCase({ name, detectingCase }: Safeguard): FaultCase {
  const cases = Object.values(FAMILIES).flat().filter((faultCase) => detectingCase.test(faultCase.name));
  if (cases.length !== 1) throw new Error(`Cannot test ${name}: ${detectingCase} matches ${cases.length} cases`);
  return cases[0]!;
}

/** Runs the detecting case of `safeguard` on a bundle without it. The result is a failure unless that case fails. */
export async function runWithoutSafeguard(
  safeguard: Safeguard,
  examples: Examples,
  options: HarnessOptions,
  settings: Settings,
): Promise<Result> {
  const { name, expectedFailure } = safeguard;
  const source = removeSafeguard(Deno.readTextFileSync(options.command.at(-1)!), safeguard);
  const mutatedCommand = options.command.with(
    -1,
    options.cluster.writeFile(`without-${name.replace(/\W/g, "-")}.js`, source),
  );
  const { run, ...rest } = findDetectingCase(safeguard);
  const { failure, ...result } = await new CaseRunner(examples, options, settings).runOnce({
    ...rest,
    // The baseline was recorded with the unmodified bundle.
    async run(trial) {
      trial.harness.options = { ...options, command: mutatedCommand, seconds: TIMEOUT_SECONDS };
      await trial.harness.restart();
      await trial.harness.waitUntilIdle();
      await run(trial);
    },
  });
  const flags = `--families=safeguards ${formatOnlyFlag(name)}`;
  const summary = { ...result, flags, controller: "safeguards", name: `without ${name}, a case fails` };
  if (failure && expectedFailure.test(failure.message)) {
    return { ...summary, reports: [failure.message.split("\n")[0]!] };
  }
  return { ...summary, failure: failure ?? { message: `"${result.name}" passed without the safeguard`, trace: "" } };
}
