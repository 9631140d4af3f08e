import { parseSelector } from "../../lib/kube/mod.ts";
import { option, type OptionValues, podAdditions } from "../../lib/mod.ts";
import { createStringParser, parseImageName, parseNamespaceName } from "../../lib/schema/mod.ts";

export const INSTALL_ID_FORMAT = "up to 63 letters, digits and hyphens";

export function isInstallId(value: string): boolean {
  return /^[A-Za-z0-9-]{1,63}$/.test(value);
}

function parseLabelSelector(value: string): string {
  parseSelector(value);
  return value.replace(/\s+/g, " ");
}

export const options = {
  mode: option.choice(["standalone", "catalog"], {
    flag: "global-dns-mode",
    default: "standalone",
    help: "Run external-dns directly, or write the App that Rancher installs it from",
  }),
  namespace: option.custom(parseNamespaceName, {
    flag: "global-dns-namespace",
    default: "cattle-global-data",
    placeholder: "name",
    help: "The one namespace whose providers are served, and where their workloads run",
  }),
  image: option.custom(parseImageName, {
    flag: "global-dns-image",
    default: "registry.k8s.io/external-dns/external-dns:v0.22.0",
    placeholder: "image",
    help: "The image of external-dns",
  }),
  installId: option.custom(createStringParser(isInstallId, INSTALL_ID_FORMAT), {
    flag: "global-dns-install-id",
    env: ["CATTLE_INSTALL_UUID"],
    placeholder: "id",
    help: "The prefix of each TXT owner id (default: Rancher's install-uuid, or else the uid of kube-system)",
  }),
  policy: option.choice(["sync", "upsert-only"], {
    flag: "global-dns-policy",
    help: "Whether external-dns deletes records (default: sync only if the install id is the uid of kube-system)",
  }),
  sourceNamespace: option.custom(parseNamespaceName, {
    flag: "global-dns-source-namespace",
    placeholder: "name",
    help: "Publish only the Ingresses and DNSEndpoints of this namespace",
  }),
  labelFilter: option.custom(parseLabelSelector, {
    flag: "global-dns-label-filter",
    placeholder: "selector",
    help: "Publish only the Ingresses and DNSEndpoints with these labels",
  }),
  catalogId: option.string({
    flag: "global-dns-catalog-id",
    env: ["CATTLE_SYSTEM_EXTERNALDNS_CATALOG_ID"],
    placeholder: "url",
    help: "In catalog mode, the chart of a new App (default: Rancher's setting system-externaldns-catalog-id)",
  }),
  keepPodEnv: podAdditions.options.keepPodEnv,
};

export type Settings = OptionValues<typeof options>;

/**
 * Returns an error message if `settings` has a restriction that catalog mode does not support. Ignoring it would
 * publish or delete more records than the operator intended.
 */
export function validateOptions(settings: Settings): string | undefined {
  const ignored = (["policy", "sourceNamespace", "labelFilter"] as const).find((key) => settings[key] !== undefined);
  if (ignored && settings.mode === "catalog") return `Cannot use --${options[ignored].flag} in catalog mode`;
}
