/** The TLS Secrets that a spec names in `host+secret`. They are not watched, so readiness polls them. */
import { getObjectKey, type ObjectRef, Secret } from "../../../lib/kube/mod.ts";
import type { Progress, Reader } from "../../../lib/mod.ts";
import { createWaiting, SERVING } from "../resources/readiness.ts";

const MISSING_POLL_INTERVAL_MS = 5000;
const PRESENT_POLL_INTERVAL_MS = 60_000;

/**
 * Returns the progress of an object whose other dependencies are ready: serving, unless a Secret of `refs` does not
 * exist. A failed read does not count as a missing Secret.
 */
export async function checkTlsSecrets(refs: readonly ObjectRef[], cache: Reader<typeof Secret>): Promise<Progress> {
  for (const ref of refs) {
    if (await cache.load(Secret, ref).then(Boolean, () => true)) continue;
    const waiting = createWaiting("CertificateNotReady", `Secret ${getObjectKey(ref)} does not exist`);
    return { ...waiting, pollAfter: MISSING_POLL_INTERVAL_MS };
  }
  return refs.length > 0 ? { ...SERVING, pollAfter: PRESENT_POLL_INTERVAL_MS } : SERVING;
}
