/** Parses and validates the DNS account in a provider's spec. */
import { type Problem, warning } from "../../lib/mod.ts";
import { createFieldError } from "../../lib/schema/mod.ts";
import { type AdditionalOptions, parseAdditionalOptions } from "./additional_options.ts";
import type { Flags } from "./flags.ts";
import type { Provider } from "./kinds.ts";
import { type Config, findUnknownFields, normalizeDomain, parseFields, ShallowSpec, Spec } from "./schema.ts";
import { type Vendor, VENDORS } from "./vendors.ts";

export interface Account {
  readonly vendor: Vendor;
  readonly config: Config;
  /** The field path of the vendor block, for use in messages. */
  readonly path: string;
  /** An empty string selects every zone of the account. */
  readonly rootDomain: string;
  readonly additional: AdditionalOptions;
  readonly problems: readonly Problem[];
}

/** Returns the account of `provider`, or `undefined` if its spec has no vendor block. Throws `InvalidInput`. */
export function parseAccount(provider: Provider): Account | undefined {
  const spec = parseFields(ShallowSpec, provider.spec ?? {}, "spec");
  const [vendor, ...unusedVendors] = VENDORS.filter(({ block }) => spec[block] !== undefined);
  const unknownPaths = findUnknownFields(Spec, provider.spec, "spec");
  // Treating a misspelled field as absent would delete the workload, or publish to every zone of the account.
  if (unknownPaths[0] && (!vendor || !spec.rootDomain)) {
    throw createFieldError(
      unknownPaths[0],
      undefined,
      `is not a known field, and may be a misspelling of ${vendor ? "rootDomain" : "a vendor block"}`,
    );
  }
  if (!vendor) return undefined;
  const path = `spec.${vendor.block}`;
  const config = parseFields(vendor.schema, spec[vendor.block], path);
  const additional = parseAdditionalOptions(config.additionalOptions ?? {}, `${path}.additionalOptions`);
  const [ignoredField] = [...unknownPaths, ...findUnknownFields(vendor.schema, spec[vendor.block], path)];
  return {
    vendor,
    config,
    path,
    rootDomain: normalizeDomain(spec.rootDomain ?? ""),
    additional,
    problems: [
      ...unusedVendors.map(({ block }) =>
        warning("UnusedProviderConfig", `spec.${block} is ignored, since ${path} is set`)
      ),
      ...ignoredField ? [warning("UnknownField", `${ignoredField} is not a known field, so it is ignored`)] : [],
      ...(vendor.ignoredOptions ?? []).filter((prefix) =>
        Object.keys(additional.answers).some((key) => key.startsWith(prefix))
      )
        .map((key) =>
          warning("OptionIgnored", `${path}.additionalOptions: external-dns ignores ${key} for this vendor`)
        ),
    ],
  };
}

/** Returns the external-dns flags that depend only on the provider's spec. */
export function buildAccountFlags({ vendor, config, rootDomain, additional }: Account): Flags {
  return {
    "domain-filter": rootDomain,
    "provider": vendor.provider,
    ...vendor.buildFlags(config, rootDomain),
    ...additional.flags,
  };
}
