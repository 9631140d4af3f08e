import { hostOptions } from "../../lib/host_ownership/mod.ts";
import { isDnsLabel, isDnsSubdomain, isQualifiedName, type ObjectRef } from "../../lib/kube/mod.ts";
import { option, type OptionValues } from "../../lib/mod.ts";
import {
  createEnumParser,
  createStringParser,
  parseAnnotationKey,
  parseLabelKey,
  parseNamespaceName,
} from "../../lib/schema/mod.ts";
import { quote } from "../../lib/util/mod.ts";
import { parseZoneName } from "./host.ts";

/** The maximum value of a Certificate's `revisionHistoryLimit`. */
export const MAX_REVISIONS = 2 ** 31 - 1;

export const ISSUER_KINDS = ["Issuer", "ClusterIssuer"] as const;

function parseZone(value: string): string {
  const zone = parseZoneName(value);
  if (zone.error !== undefined) throw new Error(`${quote(value)} ${zone.error}`);
  return zone.name;
}

const parseAnnotationPrefix = createStringParser(
  (value) => value.endsWith("/") && isQualifiedName(`${value}x`),
  "a prefix that ends in /",
);

function parseServiceName(value: string): ObjectRef & { readonly namespace: string } {
  const [namespace = "", name = "", ...rest] = value.split("/");
  if (!isDnsLabel(namespace) || !isDnsLabel(name) || rest.length > 0) {
    throw new Error(`${quote(value)} is not namespace/name`);
  }
  return { namespace, name };
}

export const options = {
  serviceName: option.custom(parseServiceName, {
    required: true,
    placeholder: "namespace/name",
    help: "Envoy's Service, whose load balancer the records point at",
  }),
  crds: option.list(createEnumParser(["DNSEndpoint", "Certificate"]), {
    default: "DNSEndpoint,Certificate",
    placeholder: "DNSEndpoint|Certificate",
    help: "The kinds to write",
  }),
  namePrefix: option.custom(
    createStringParser((value) => isDnsSubdomain(`${value}x`), "the start of an object's name"),
    {
      placeholder: "text",
      help: "The prefix of every child's name",
    },
  ),
  defaultIssuerName: option.custom(createStringParser(isDnsSubdomain, "an issuer's name"), {
    placeholder: "name",
    help: "The issuer when no annotation names one",
  }),
  defaultIssuerKind: option.choice(ISSUER_KINDS, {
    default: "ClusterIssuer",
    help: "The kind of that issuer",
  }),
  ingressClassName: option.list(String, { help: "Serve only HTTPProxies of these classes" }),
  csrRevisionLimit: option.integer({
    default: "0",
    min: 0,
    max: MAX_REVISIONS,
    help: "Above 0, the default revisionHistoryLimit",
  }),
  defaultDelegatedDomain: option.custom(parseZone, {
    placeholder: "zone",
    help: "The zone that answers DNS-01 challenges",
  }),
  allowCustomDelegations: option.boolean({ help: "Allow an annotation to select that zone" }),
  allowedDelegatedDomains: option.list(parseZone, { help: "The zones that the annotation may select" }),
  externalDnsAnnotationPrefix: option.custom(parseAnnotationPrefix, {
    default: "external-dns.alpha.kubernetes.io/",
    placeholder: "prefix",
    help: "The --annotation-prefix of external-dns, under which a delegation record opts out of Cloudflare's proxy",
  }),
  propagatedAnnotations: option.list(parseAnnotationKey, { help: "Annotation keys that are copied to children" }),
  propagatedLabels: option.list(parseLabelKey, { help: "Label keys that are copied to children" }),
  allowedDnsNamespaces: option.list(parseNamespaceName, {
    help: "Namespaces that the dns-namespace annotation may name",
  }),
  allowedIssuerNamespaces: option.list(parseNamespaceName, {
    help: "Namespaces that the issuer-namespace annotation may name",
  }),
  certificateApplyLimit: option.number({
    default: "0",
    min: 0,
    help: "The maximum rate, per second, of writes that can issue a certificate; 0 for no limit",
  }),
  certificateApplyRetryBaseDelay: option.duration({
    default: "5s",
    help: "Under that limit, the delay after a first failed write",
  }),
  certificateApplyRetryMaxDelay: option.duration({
    default: "10m",
    help: "The maximum of that delay, which doubles after each failure",
  }),
  cnameForHostname: option.boolean({
    default: "true",
    help: "Write a CNAME when the load balancer has a host name and no IP",
  }),
  clientAuth: option.choice(["keep", "always", "never"], {
    default: "keep",
    help: "The usage `client auth`: keep it on the Certificates that have it, always set it, or never set it",
  }),
  ...hostOptions,
};

export type Settings = OptionValues<typeof options>;

/** Returns an error message if `settings` is invalid, and otherwise `undefined`. */
export function validateOptions(settings: Settings): string | undefined {
  const { crds, certificateApplyRetryBaseDelay: base, certificateApplyRetryMaxDelay: max } = settings;
  if (crds.length === 0) return "Cannot use an empty --crds: give DNSEndpoint, Certificate or both";
  if (base <= 0) return "Cannot use --certificate-apply-retry-base-delay: it must be above 0";
  if (max < base) return "Cannot use --certificate-apply-retry-max-delay: it is below the base delay";
}
