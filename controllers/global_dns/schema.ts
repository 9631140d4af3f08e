/**
 * The schemas of a provider's spec. They generate the CRD, and the controller also validates against them because
 * Rancher's CRD has no schema. They set no defaults, because some answers of Rancher's App are written only for the
 * fields that a provider sets.
 */
import * as v from "valibot";
import { tryParseHostName } from "../../lib/kube/mod.ts";
import { createFieldError, InvalidInput, mapField, optional, parseInput } from "../../lib/schema/mod.ts";
import { isRecord, quote } from "../../lib/util/mod.ts";

const MAX_MEMBERS = 1000;
export const MAX_STRING_LENGTH = 4096;
/** The kubelet expands `$(VAR)` in arguments, which could leak a credential into a log or a TXT record. */
export const UNSAFE_CHARACTERS = /[$\p{Cc}]/u;

const trimmedString = v.pipe(
  v.string(),
  v.maxLength(MAX_STRING_LENGTH, `is longer than ${MAX_STRING_LENGTH} characters`),
  v.trim(),
);

/** Returns a schema for an optional string that satisfies `isValid`. As in Rancher, `""` is treated as absent. */
function defineValidatedString(
  isValid: (value: string) => boolean,
  expectedFormat: string,
  description: string,
): v.GenericSchema<string | undefined> {
  const check = v.check<string, v.ErrorMessage<v.CheckIssue<string>>>(
    (value) => value === "" || isValid(value),
    ({ input }) => `is ${quote(input)}, which is not ${expectedFormat}`,
  );
  return optional(v.pipe(trimmedString, check), description);
}

/** The public part of a credential. Messages never quote it, because users swap it with the secret part. */
const accountName = v.pipe(
  trimmedString,
  v.check((value) => !UNSAFE_CHARACTERS.test(value), 'contains "$" or a control character'),
);
const accessKey = v.pipe(
  accountName,
  v.check((value) => value !== "", "must not be empty"),
  v.description("The access key's id"),
);

const credential = v.pipe(
  trimmedString,
  v.description("<namespace>:<name> for the key <name> of that Secret, or else the credential itself"),
);

const additionalOptions = optional(mapField({ type: "string" }), "Further settings of external-dns, from a fixed list");

export function isDomain(name: string): boolean {
  return tryParseHostName(name).error === undefined;
}

/** Returns the normalized form of `name`, or `name` unchanged if it is not a host name. */
export function normalizeDomain(name: string): string {
  return tryParseHostName(name).name ?? name;
}

export const Route53Config = v.object({
  accessKey,
  secretKey: credential,
  zoneType: defineValidatedString(
    (type) => /^(public|private)$/i.test(type),
    "public or private",
    "public (the default) or private",
  ),
  region: defineValidatedString((region) => /^[a-z0-9-]+$/.test(region), "an AWS region", "The default is us-east-1"),
  roleArn: defineValidatedString(
    (arn) => /^arn:aws[a-z-]*:iam::\d{12}:role\/[\w+=,.@/-]+$/.test(arn),
    "an IAM role's ARN",
    "A role to assume",
  ),
  credentialsPath: defineValidatedString(
    (path) => !UNSAFE_CHARACTERS.test(path),
    "a path",
    "Used only by Rancher's chart",
  ),
  additionalOptions,
});

export const CloudflareConfig = v.object({
  apiKey: credential,
  apiEmail: optional(accountName, "With it apiKey is a global key; without, an API token"),
  proxySetting: optional(v.boolean(), "Whether Cloudflare proxies. The default is true"),
  additionalOptions,
});

export const AlidnsConfig = v.object({ accessKey, secretKey: credential, additionalOptions });

/** The fields of all vendor blocks. */
export type Config = Partial<v.InferOutput<typeof Route53Config> & v.InferOutput<typeof CloudflareConfig>>;

export const Member = v.object({
  userName: optional(trimmedString, "A user, by the name that RBAC knows"),
  userPrincipalName: optional(trimmedString, "A Rancher user, by one of its principals"),
  groupPrincipalName: optional(trimmedString, "A group"),
  displayName: optional(trimmedString, "Not used"),
  accessType: optional(trimmedString, "owner (the default), member or read-only"),
});
export type Member = v.InferOutput<typeof Member>;

function defineMemberList<S extends v.GenericSchema>(
  member: S,
): v.GenericSchema<v.InferInput<S>[] | undefined, unknown[] | undefined> {
  return v.optional(v.pipe(
    v.array(member),
    v.maxLength(MAX_MEMBERS, `has more than ${MAX_MEMBERS} entries`),
    v.description("Who may read or change this provider"),
  ));
}

export const Spec = v.object({
  rootDomain: defineValidatedString(
    isDomain,
    "a DNS name",
    "Only names at or below this one are published. Empty means every zone of the account",
  ),
  members: defineMemberList(Member),
  route53ProviderConfig: optional(Route53Config, "An Amazon Route 53 account"),
  cloudflareProviderConfig: optional(CloudflareConfig, "A Cloudflare account"),
  alidnsProviderConfig: optional(AlidnsConfig, "An Alibaba Cloud DNS account"),
});

/** `MemberList` and `ShallowSpec` are parsed separately, so that an error in one does not block the other. */
export const MemberList = v.object({ members: defineMemberList(v.unknown()) });
export const ShallowSpec = v.object({
  rootDomain: Spec.entries.rootDomain,
  route53ProviderConfig: v.optional(v.unknown()),
  cloudflareProviderConfig: v.optional(v.unknown()),
  alidnsProviderConfig: v.optional(v.unknown()),
});

/**
 * Returns the paths of the top-level fields of `input` that are not in `entries`. The field `type` is ignored, because
 * Rancher's API may add it to any object.
 */
export function findUnknownFields(
  { entries }: { readonly entries: v.ObjectEntries },
  input: unknown,
  path: string,
): string[] {
  return Object.entries(isRecord(input) ? input : {})
    .filter(([key, value]) => value !== null && key !== "type" && !Object.hasOwn(entries, key))
    .map(([key]) => `${path}[${quote(key)}]`).sort();
}

/**
 * Parses `input`, the map at `path`, with `schema`. Throws `InvalidInput`. No message quotes a value of the wrong type,
 * because it could be a misplaced credential.
 */
export function parseFields<T>(
  schema: v.GenericSchema<unknown, T> & { readonly entries: v.ObjectEntries },
  input: unknown,
  path: string,
): T {
  if (!isRecord(input)) throw createFieldError(path, undefined, "is not a map");
  const presentKeys = Object.keys(input).filter((key) => input[key] !== null);
  // Ignoring `rootdomain` would publish to every zone, and ignoring `accesstype` would grant owner access.
  for (const knownKey of Object.keys(schema.entries)) {
    const misspelledKey = presentKeys.find((key) => key !== knownKey && key.toLowerCase() === knownKey.toLowerCase());
    if (misspelledKey) throw createFieldError(`${path}.${misspelledKey}`, undefined, `must be spelled ${knownKey}`);
  }
  try {
    return parseInput(schema, input, path);
  } catch (error) {
    const [first] = error instanceof InvalidInput ? error.errors : [];
    throw first ? createFieldError(first.field, undefined, first.rule) : error;
  }
}
