/** Builds the image pull secret that every namespace gets. */
import { Buffer } from "node:buffer";
import { type DesiredMeta, Secret } from "../../../lib/kube/mod.ts";
import { type Child, child } from "../../../lib/mod.ts";

export interface RegistryCredential {
  readonly registry: string;
  /** The value of `auth` in a Docker configuration: `user:password` in base64. */
  readonly auth: string;
}

export interface PullSecretModel {
  readonly metadata: DesiredMeta;
  readonly credentials: readonly RegistryCredential[];
}

export function buildPullSecret({ metadata, credentials }: PullSecretModel): Child {
  const auths = Object.fromEntries(credentials.map(({ registry, auth }) => [registry, { auth }]));
  const data = { ".dockerconfigjson": Buffer.from(`${JSON.stringify({ auths })}\n`).toString("base64") };
  return child(Secret, { metadata, type: "kubernetes.io/dockerconfigjson", data }, { isOwnerless: true });
}
