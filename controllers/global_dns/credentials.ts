/** Loads a provider's credential. No message of this module contains any part of a credential. */
import { getObjectKey, getSecretValue, isDnsSubdomain, Secret } from "../../lib/kube/mod.ts";
import { type Failure, type Problem, warning } from "../../lib/mod.ts";
import { createFieldError } from "../../lib/schema/mod.ts";
import { isRecord, quote } from "../../lib/util/mod.ts";
import type { Account } from "./account.ts";
import { createMissingInputFailure, loadObject } from "./failures.ts";
import type { Cache, Provider } from "./kinds.ts";
import { MAX_STRING_LENGTH } from "./schema.ts";
import { type Vendor, VENDORS } from "./vendors.ts";

/** This annotation on a Secret names the one provider that may use it. */
const PROVIDER_OPT_IN_ANNOTATION = "portico/dns-provider";
const UNAVAILABLE = "CredentialsUnavailable";

export interface Credential {
  readonly value: string;
  readonly problems: readonly Problem[];
}

function parseSecretReference({ metadata: { namespace } }: Provider, value: unknown): string | undefined {
  const content = typeof value === "string" ? value.trim() : "";
  return content.startsWith(`${namespace}:`) ? content.slice(`${namespace}:`.length).trim() : undefined;
}

/**
 * Returns whether every vendor block of `provider`, including unused and invalid ones, refers to a Secret instead of
 * containing an inline credential.
 */
export function hasOnlyReferences(provider: Provider): boolean {
  const spec = isRecord(provider.spec) ? provider.spec : {};
  const declared = VENDORS.filter(({ block }) => spec[block]);
  return declared.length > 0 && declared.every(({ block, secretField }) => {
    const config = spec[block];
    return isRecord(config) && parseSecretReference(provider, config[secretField]) !== undefined;
  });
}

function validateCredential(credential: string, vendor: Vendor): string | undefined {
  // With an incomplete key pair, the vendor's client falls back to the node's identity.
  if (!credential) return "is empty";
  if (credential.length > MAX_STRING_LENGTH) return `is longer than ${MAX_STRING_LENGTH} characters`;
  if (/[\p{Cc}\ufffd]/u.test(credential)) return "is not one line of UTF-8 text";
  return vendor.validateCredential?.(credential);
}

async function loadSecretCredential(provider: Provider, name: string, vendor: Vendor, cache: Cache): Promise<string> {
  const ref = { namespace: provider.metadata.namespace, name };
  const createFailure = (violation: string): Failure =>
    createMissingInputFailure(UNAVAILABLE, `Secret ${getObjectKey(ref)} ${violation}`);
  const secret = await loadObject(cache, Secret, ref, UNAVAILABLE);
  if (!secret) throw createFailure("does not exist");
  if (secret.metadata.annotations?.[PROVIDER_OPT_IN_ANNOTATION]?.trim() !== provider.metadata.name) {
    throw createFailure(
      `does not permit use by this provider. To permit it, annotate it with ${PROVIDER_OPT_IN_ANNOTATION}=${provider.metadata.name}`,
    );
  }
  const content = getSecretValue(secret, name);
  if (typeof content !== "string") throw createFailure(`has no key ${quote(name)}`);
  const violation = validateCredential(content.trim(), vendor);
  if (violation) throw createFailure(`has a key ${quote(name)} that ${violation}`);
  return content.trim();
}

/** Returns the credential of `account`, inline or from a Secret. Throws `InvalidInput` or `Failure`. */
export async function loadCredential(provider: Provider, account: Account, cache: Cache): Promise<Credential> {
  const { vendor, config, path } = account;
  const field = `${path}.${vendor.secretField}`;
  const declared = config[vendor.secretField] ?? "";
  const name = parseSecretReference(provider, declared);
  if (name !== undefined) {
    if (!isDnsSubdomain(name)) throw createFieldError(field, undefined, "does not end in a Secret's name");
    return { value: await loadSecretCredential(provider, name, vendor, cache), problems: [] };
  }
  const violation = validateCredential(declared, vendor);
  if (violation) throw createFieldError(field, undefined, violation);
  const message = `${field} is used as an inline credential, which is visible to every reader of the provider. ` +
    `Refer to a Secret as ${provider.metadata.namespace}:<name>`;
  return { value: declared, problems: [warning("InlineCredential", message)] };
}
