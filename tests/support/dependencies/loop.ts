/** The polling loop of a fake controller, which runs until it is disposed of. */
import { ApiError } from "../api.ts";
import assert from "../assert.ts";
import { sleep } from "../mod.ts";

export function startPollingLoop(step: () => Promise<unknown>): AsyncDisposable {
  let isStopped = false;
  const running = (async () => {
    // An object can be deleted between a read and a write. The next iteration recovers from that.
    while (!isStopped) await step().catch((error) => assert(error instanceof ApiError, error)).then(() => sleep(150));
  })();
  return {
    async [Symbol.asyncDispose]() {
      isStopped = true;
      await running;
    },
  };
}
