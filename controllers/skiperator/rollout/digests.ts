/**
 * Looks up image digests for Applications. A lookup never fails a reconcile, and never delays another tenant's. A
 * failed lookup is retried with back-off for as long as the workload runs the digest of an earlier spec.
 */
import { LRUCache } from "lru-cache";
import pLimit, { type LimitFunction } from "p-limit";
import { getObjectKey, Secret, ServiceAccount } from "../../../lib/kube/mod.ts";
import type { Log, Reader } from "../../../lib/mod.ts";
import { getBackoffMs, getErrorMessage } from "../../../lib/util/mod.ts";
import { ForbiddenDestinationError } from "../oci/address_policy.ts";
import { fetchDigest, StatusError } from "../oci/client.ts";
import { findCredentials } from "../oci/pull_secrets.ts";
import { type ImageReference, isImageReference, parseImageReference } from "../oci/reference.ts";
import type { ComparedApplication, ParsedApplication } from "../resources/application/model.ts";
import { listImages } from "../resources/pod/template.ts";
import { type ContainerImage, getRunningImage, needsDigest } from "./images.ts";
import type { DigestResult } from "./lookup.ts";

const LOOKUP_TIMEOUT_MS = 10_000;
/** The timeout of a lookup, including its time in the queue. */
const TOTAL_TIMEOUT_MS = 30_000;
const FIRST_RETRY_MS = 1000;
/** The first retry delay after an error that needs a user's action, such as a missing tag or rejected credentials. */
const FIRST_SLOW_RETRY_MS = 30_000;
const MAX_RETRY_MS = 300_000;
/**
 * How long a write of the workload waits for a registry with a transient error, so that the pods are replaced only
 * once.
 */
const ROLLOUT_DELAY_TIMEOUT_MS = 30_000;
/** A pipeline may push a tag shortly after it has applied the spec, and the rollout waits for that. */
const MAX_MISSING_TAG_RETRY_MS = 30_000;
const CONCURRENCY = 16;
const MAX_PULL_SECRETS = 32;

/** The state of one container's lookups, for one generation of an Application and one workload uid. */
interface Attempts {
  readonly version: string;
  readonly startedAt: number;
  failures: number;
  isTagMissing?: boolean;
  retryAt: number;
  result?: Promise<DigestResult>;
}

type PullSecretCache = Reader<typeof Secret | typeof ServiceAccount>;

/** Resolves to the pull secrets of the Application's namespace. Portico's own credentials are never used. */
async function loadPullSecrets(app: ParsedApplication, cache: PullSecretCache): Promise<Secret[]> {
  const accountSecrets = cache.get(ServiceAccount, app)?.imagePullSecrets?.flatMap(({ name }) => name || []) ?? [];
  const names = [...new Set([app.cluster.imagePullSecret, ...accountSecrets])].filter(Boolean).slice(
    0,
    MAX_PULL_SECRETS,
  );
  const secrets = await Promise.all(names.map((name) => cache.load(Secret, { namespace: app.namespace, name })));
  return secrets.filter((secret) => secret !== undefined);
}

/**
 * Returns the reference to look up, with the digest of `image` in place of its tag if it has one. `image` must have
 * passed `isImageReference`.
 */
function parseImage(image: string): ImageReference {
  const [name = "", digest] = image.split("@");
  return { ...parseImageReference(name), ...digest && { tag: digest } };
}

export class DigestResolver {
  /**
   * By Application uid and container, the result that the workload does not have yet, so that another reconcile does
   * not repeat the request.
   */
  readonly #attempts = new LRUCache<string, Attempts>({ maxSize: 20_000, sizeCalculation: () => 1 });
  /** One concurrency limiter for each namespace and registry. */
  readonly #limiters = new LRUCache<string, LimitFunction>({ max: 4096 });

  constructor(private readonly log: Log) {}

  /** Returns a promise of the results by container name, which never rejects, or `undefined` if no lookup is due. */
  resolveDue(app: ComparedApplication, cache: PullSecretCache): Promise<Map<string, DigestResult>> | undefined {
    const results = listImages(app).flatMap((container) => {
      const result = this.#resolveContainer(app, container, cache);
      return result ? [result.then((digestResult) => [container.name, digestResult] as const)] : [];
    });
    return results.length > 0 ? Promise.all(results).then((all) => new Map(all)) : undefined;
  }

  #resolveContainer(
    app: ComparedApplication,
    container: ContainerImage,
    cache: PullSecretCache,
  ): Promise<DigestResult> | undefined {
    const { uid, generation } = app.object.metadata;
    const key = `${uid} ${container.name}`;
    if (!needsDigest(app, container)) return void this.#attempts.delete(key);
    const version = `${generation} ${app.live?.metadata.uid}`;
    const previous = this.#attempts.get(key);
    const now = performance.now();
    const attempts = previous?.version === version
      ? previous
      : { version: version, startedAt: now, failures: 0, retryAt: now };
    if (attempts.retryAt <= now) {
      this.#attempts.set(key, attempts);
      attempts.retryAt = Infinity;
      attempts.result = this.#lookUp(app, container.image, cache).then(
        (digest) => ({ digest }),
        async (error) =>
          this.#recordFailure(
            app,
            container,
            attempts,
            error,
            await this.#isTagMissing(app, container, cache, error, attempts),
          ),
      );
    }
    return attempts.result;
  }

  /**
   * Resolves to whether `error` is a 404 for a new tag while the running image of the same repository is readable. A
   * registry also responds 404 to credentials that may not read a repository, which the node's credentials may.
   */
  async #isTagMissing(
    app: ParsedApplication,
    container: ContainerImage,
    cache: PullSecretCache,
    error: unknown,
    attempts: Attempts,
  ): Promise<boolean> {
    // A later registry error must not release a rollout that is waiting for its tag.
    if (attempts.isTagMissing) return true;
    const running = getRunningImage(app, container);
    if (!(error instanceof StatusError && error.status === 404) || !running || !isImageReference(running)) return false;
    const [desired, current] = [parseImage(container.image), parseImageReference(running.split("@")[0] ?? "")];
    const isNewTag = desired.registry === current.registry && desired.repository === current.repository &&
      desired.tag !== current.tag;
    return attempts.isTagMissing = isNewTag && await this.#lookUp(app, running, cache).then(() => true, () => false);
  }

  #recordFailure(
    app: ParsedApplication,
    { image }: ContainerImage,
    attempts: Attempts,
    error: unknown,
    isTagMissing: boolean,
  ): DigestResult {
    const message = getErrorMessage(error);
    this.log.warn(`Cannot look up the image's digest: ${message}`, { application: getObjectKey(app), image });
    const statusError = error instanceof StatusError ? error : undefined;
    const isTransient = statusError ? statusError.isRetryable : !(error instanceof ForbiddenDestinationError);
    const delay = isTagMissing
      ? getBackoffMs(++attempts.failures, FIRST_RETRY_MS, MAX_MISSING_TAG_RETRY_MS)
      : getBackoffMs(++attempts.failures, isTransient ? FIRST_RETRY_MS : FIRST_SLOW_RETRY_MS, MAX_RETRY_MS);
    const retryAt = performance.now() + Math.min(Math.max(delay, statusError?.retryAfterMs ?? 0), MAX_RETRY_MS);
    attempts.retryAt = retryAt;
    const patientUntil = attempts.startedAt + ROLLOUT_DELAY_TIMEOUT_MS;
    return {
      failure: {
        message,
        isTransient,
        isBusy: statusError?.isRetryable ?? false,
        isTagMissing,
        retryAt,
        deadline: patientUntil,
      },
    };
  }

  async #lookUp(app: ParsedApplication, image: string, cache: PullSecretCache): Promise<string> {
    const reference = parseImage(image);
    const key = `${app.namespace} ${reference.registry}`;
    const deadline = performance.now() + TOTAL_TIMEOUT_MS;
    const limit = this.#limiters.get(key) ?? pLimit(CONCURRENCY);
    this.#limiters.set(key, limit);
    return await limit(() => {
      const remainingMs = deadline - performance.now();
      if (remainingMs <= 0) throw new Error(`${reference.registry} is too slow for the queued lookups`);
      return fetchDigest(reference, {
        mirrors: app.settings.registryMirror,
        loadCredentials: async () => findCredentials(reference, await loadPullSecrets(app, cache)),
        signal: AbortSignal.timeout(Math.ceil(Math.min(LOOKUP_TIMEOUT_MS, remainingMs))),
      });
    });
  }
}
