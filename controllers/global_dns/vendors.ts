/** Defines each DNS vendor once, for both modes. */
import type * as v from "valibot";
import type { StringMap } from "../../lib/kube/mod.ts";
import type { Flags } from "./flags.ts";
import { AlidnsConfig, CloudflareConfig, type Config, Route53Config, type ShallowSpec } from "./schema.ts";

export interface Vendor {
  /** The key of the vendor's block in a provider's spec. */
  readonly block: Exclude<keyof typeof ShallowSpec.entries, "rootDomain">;
  readonly schema: v.GenericSchema<unknown, Config> & { readonly entries: v.ObjectEntries };
  readonly secretField: "secretKey" | "apiKey";
  /** The vendor's name in both external-dns and Rancher's chart. */
  readonly provider: string;
  buildFlags(config: Config, rootDomain: string): Flags;
  buildEnvironment?(config: Config): StringMap;
  /** Returns the Secret's data. Each key becomes an environment variable, or a file if `mountPath` is set. */
  buildSecretData(config: Config, credential: string): StringMap;
  readonly mountPath?: string;
  /** Returns why `credential` is invalid, as the predicate of a sentence, or `undefined` if it is valid. */
  validateCredential?(credential: string): string | undefined;
  /** Returns every chart answer of this vendor, with `undefined` for those that `config` does not set. */
  buildAnswers(config: Config, credential: string): Readonly<Record<string, string | undefined>>;
  /** The answers that later versions of Rancher's launcher write for unset fields. */
  readonly defaultAnswers?: StringMap;
  /** The fields that the chart requires but external-dns does not. */
  readonly requiredChartFields?: readonly (keyof Config)[];
  /** The additional options that external-dns accepts but ignores for this vendor. */
  readonly ignoredOptions?: readonly string[];
}

const AWS_REGION = "us-east-1";
const getAwsZoneType = ({ zoneType }: Config): string => zoneType?.toLowerCase() || "public";

const route53: Vendor = {
  block: "route53ProviderConfig",
  schema: Route53Config,
  secretField: "secretKey",
  provider: "aws",
  buildFlags: (config, rootDomain) => ({
    "aws-zone-type": getAwsZoneType(config),
    "aws-batch-change-size": "100",
    "aws-assume-role": config.roleArn,
    "aws-zone-match-parent": rootDomain !== "",
  }),
  buildEnvironment: ({ region }) => ({
    AWS_REGION: region || AWS_REGION,
    AWS_DEFAULT_REGION: region || AWS_REGION,
    AWS_EC2_METADATA_DISABLED: "true",
  }),
  buildSecretData: ({ accessKey = "" }, credential) => ({
    AWS_ACCESS_KEY_ID: accessKey,
    AWS_SECRET_ACCESS_KEY: credential,
  }),
  buildAnswers: (config, credential) => ({
    "aws.zoneType": getAwsZoneType(config),
    "aws.accessKey": config.accessKey,
    "aws.secretKey": credential,
    "aws.region": config.region || undefined,
    "aws.roleArn": config.roleArn || undefined,
    "aws.credentialsPath": config.credentialsPath || undefined,
  }),
  defaultAnswers: { "aws.region": AWS_REGION, "aws.roleArn": "", "aws.credentialsPath": "/.aws" },
};

const cloudflare: Vendor = {
  block: "cloudflareProviderConfig",
  schema: CloudflareConfig,
  secretField: "apiKey",
  provider: "cloudflare",
  buildFlags: ({ proxySetting = true }) => ({ "cloudflare-proxied": proxySetting }),
  buildSecretData: ({ apiEmail }, credential) =>
    apiEmail ? { CF_API_KEY: credential, CF_API_EMAIL: apiEmail } : { CF_API_TOKEN: credential },
  validateCredential: (credential) =>
    credential.startsWith("file:") ? 'starts with "file:", which would make external-dns read a file' : undefined,
  buildAnswers: ({ apiEmail, proxySetting }, credential) => ({
    "cloudflare.apiKey": credential,
    "cloudflare.email": apiEmail,
    "cloudflare.proxied": proxySetting?.toString(),
  }),
  defaultAnswers: { "cloudflare.proxied": "true" },
  requiredChartFields: ["apiEmail"],
  ignoredOptions: ["aws.batchChangeSize"],
};

const ALIBABA_CONFIG_DIRECTORY = "/etc/external-dns";
const ALIBABA_CONFIG_FILE = "alibaba-cloud.json";

const alidns: Vendor = {
  block: "alidnsProviderConfig",
  schema: AlidnsConfig,
  secretField: "secretKey",
  provider: "alibabacloud",
  // Without a config file, external-dns would use the node's identity from the metadata service.
  buildFlags: () => ({
    "alibaba-cloud-zone-type": "public",
    "alibaba-cloud-config-file": `${ALIBABA_CONFIG_DIRECTORY}/${ALIBABA_CONFIG_FILE}`,
  }),
  buildSecretData: ({ accessKey }, credential) => ({
    [ALIBABA_CONFIG_FILE]: JSON.stringify({
      accessKeyId: accessKey,
      accessKeySecret: credential,
      regionId: "cn-hangzhou",
    }),
  }),
  mountPath: ALIBABA_CONFIG_DIRECTORY,
  ignoredOptions: ["aws.batchChangeSize", "zoneIdFilters"],
  buildAnswers: ({ accessKey }, credential) => ({
    "alibabacloud.zoneType": "public",
    "alibabacloud.accessKey": accessKey,
    "alibabacloud.secretKey": credential,
  }),
};

/** In order of precedence: if a spec has several vendor blocks, the first in this list is used. */
export const VENDORS: readonly Vendor[] = [route53, cloudflare, alidns];

/** Returns whether `--zone-id-filter` has an effect for `provider`. It has none on Alibaba's public zones. */
export function supportsZoneIdFilter(provider: string): boolean {
  return provider !== alidns.provider;
}
