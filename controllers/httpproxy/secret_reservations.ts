/**
 * Assigns each Secret to one Certificate. Two Certificates with the same Secret overwrite it indefinitely, and exhaust
 * the issuer's rate limit.
 */
import {
  Certificate,
  compareByCreationTime,
  getObjectKey,
  HTTPProxy,
  type KubeObject,
  type ObjectRef,
} from "../../lib/kube/mod.ts";
import { defineIndex, type Reader } from "../../lib/mod.ts";
import { Reservations } from "../../lib/util/mod.ts";
import { getAnnotation, ISSUER_NAMESPACE, TLS_ACME } from "./annotations.ts";
import { isExcluded } from "./selection.ts";

type Cache = Reader<typeof Certificate | typeof HTTPProxy>;

const getSecretKeys = ({ metadata: { namespace } }: KubeObject, name: string | undefined): string[] =>
  name ? [name.includes("/") ? name : getObjectKey({ namespace, name })] : [];

const certificatesBySecret = defineIndex(
  Certificate,
  (certificate) => getSecretKeys(certificate, certificate.spec?.secretName),
);
const proxiesBySecret = defineIndex(
  HTTPProxy,
  (proxy) =>
    getAnnotation(proxy, TLS_ACME) === "true" && !getAnnotation(proxy, ISSUER_NAMESPACE) && !isExcluded(proxy)
      ? getSecretKeys(proxy, proxy.spec?.virtualhost?.tls?.secretName)
      : [],
);

export class SecretReservations {
  /** Maps a Secret's key to the uid of the HTTPProxy whose first Certificate for it may not be in the cache yet. */
  readonly #reservations = new Reservations();

  /**
   * Returns the oldest Certificate that writes `secret` and is not in `own`. If no Certificate writes it, returns the
   * HTTPProxy other than `proxy` that has reserved it, if any.
   */
  findSecretOwner(
    secret: ObjectRef,
    proxy: HTTPProxy,
    own: readonly Certificate[],
    cache: Cache,
  ): Certificate | HTTPProxy | undefined {
    const key = getObjectKey(secret);
    const certificates = cache.find(certificatesBySecret, key).sort(compareByCreationTime);
    if (certificates.length === 0) return this.#findReserver(key, proxy, cache);
    const ownUids = new Set(own.map(({ metadata }) => metadata.uid));
    return certificates.find(({ metadata }) => !ownUids.has(metadata.uid));
  }

  /**
   * Reserves `secret` for `proxy`, unless another HTTPProxy has reserved it. Releases the reservation if a Certificate
   * writes the Secret. Call it directly after `findSecretOwner`, with no `await` between them.
   */
  reserveSecret(secret: ObjectRef, proxy: HTTPProxy, cache: Cache): void {
    const key = getObjectKey(secret);
    if (cache.find(certificatesBySecret, key).length > 0) this.#reservations.release(key);
    else if (!this.#findReserver(key, proxy, cache)) this.#reservations.reserve(key, proxy.metadata.uid);
  }

  /** Returns the HTTPProxy other than `proxy` that has reserved the Secret `key` and still requests it. */
  #findReserver(key: string, proxy: HTTPProxy, cache: Cache): HTTPProxy | undefined {
    const uid = this.#reservations.getOwner(key);
    if (!uid || uid === proxy.metadata.uid) return undefined;
    return cache.find(proxiesBySecret, key).find(({ metadata }) => metadata.uid === uid);
  }
}
