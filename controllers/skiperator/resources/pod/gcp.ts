/** Builds the credentials file for Google workload identity federation, and the volume that mounts it. */
import type * as k8s from "@kubernetes/client-node";
import { ConfigMap, type Wire } from "../../../../lib/kube/mod.ts";
import { toUnicodeEscape } from "../../../../lib/util/mod.ts";
import { FILE_MODE } from "../../api/container.ts";
import { defineBuilder } from "../builder.ts";
import type { Owner } from "../owner.ts";
import type { GcpIdentity, PodModel } from "./model.ts";

const CREDENTIALS_FILE = "google-application-credentials.json";
const TOKEN_SECONDS = 48 * 3600;

export const GCP_MOUNT = { name: "gcp-ksa", mountPath: "/var/run/secrets/tokens/gcp-ksa", readOnly: true };
export const GCP_VARIABLE = {
  name: "GOOGLE_APPLICATION_CREDENTIALS",
  value: `${GCP_MOUNT.mountPath}/${CREDENTIALS_FILE}`,
};

const getGcpConfigName = ({ name }: Owner): string => `${name}-gcp-auth`;

/** Returns whether the spec needs a GCP identity that is not configured. The workload is then not written. */
export function lacksGcpIdentity({ spec, gcp }: PodModel): boolean {
  return spec.gcp?.auth !== undefined && !gcp;
}

function buildCredentialsFile({ pool, provider }: GcpIdentity, account: string): string {
  const credentials = {
    type: "external_account",
    audience: `identitynamespace:${pool}:${provider}`,
    service_account_impersonation_url:
      `https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/${account}:generateAccessToken`,
    subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
    token_url: "https://sts.googleapis.com/v1/token",
    credential_source: { file: `${GCP_MOUNT.mountPath}/token` },
  };
  // These are the characters that Go's encoder escapes, so a takeover does not change the file.
  return JSON.stringify(credentials).replace(/[<>&]/g, toUnicodeEscape);
}

/**
 * The ConfigMap is not pruned while `livePod`, the existing workload's pod spec, mounts it, since new pods could not
 * start.
 */
export const gcpConfigBuilder = defineBuilder(ConfigMap, {
  status: { key: "ConfigMap", fields: ["spec.gcp"] },
  watch: () => ({ predicate: (configMap) => configMap }),
  policy: () => ({ exclusiveFields: [["data"], ["binaryData"]] }),
  getName: (workload: PodModel & { readonly livePod: Wire<k8s.V1PodSpec> | undefined }) => getGcpConfigName(workload),
  build: ({ gcp, spec }) =>
    gcp && spec.gcp?.auth && { data: { config: buildCredentialsFile(gcp, spec.gcp.auth.serviceAccount) } },
  prune: ({ metadata }, { spec, livePod }) =>
    !spec.gcp?.auth &&
    !livePod?.volumes?.some(({ projected }) =>
      projected?.sources?.some(({ configMap }) => configMap?.name === metadata.name)
    ),
});

export function buildGcpVolume(owner: Owner, { pool }: GcpIdentity): Wire<k8s.V1Volume> {
  return {
    name: GCP_MOUNT.name,
    projected: {
      defaultMode: FILE_MODE,
      sources: [
        { serviceAccountToken: { path: "token", audience: pool, expirationSeconds: TOKEN_SECONDS } },
        {
          configMap: {
            name: getGcpConfigName(owner),
            optional: false,
            items: [{ key: "config", path: CREDENTIALS_FILE }],
          },
        },
      ],
    },
  };
}
