/**
 * Node's strict assertions with a call counter, so that `waitUntil` can distinguish a check that passed from one that
 * asserted nothing.
 */
import strict from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";

const assertionCounter = new AsyncLocalStorage<{ count: number }>();

const countingHandler: ProxyHandler<typeof strict> = {
  apply(target, self, args) {
    const current = assertionCounter.getStore();
    if (current) current.count++;
    return Reflect.apply(target, self, args);
  },
  get(target, key) {
    const member = Reflect.get(target, key);
    return typeof member === "function" && Object.hasOwn(target, key) ? new Proxy(member, countingHandler) : member;
  },
};

const assert: typeof strict = new Proxy(strict, countingHandler);
export default assert;

/**
 * Resolves to the result of `check`. Throws an error with `getFailureMessage()` unless that result is truthy, or is
 * `undefined` after at least one assertion.
 */
export async function assertCheckPasses<T>(check: () => T | Promise<T>, getFailureMessage: () => string): Promise<T> {
  const current = { count: 0 };
  const result = await assertionCounter.run(current, check);
  if (!result && !(result === undefined && current.count > 0)) throw new Error(getFailureMessage());
  return result;
}
