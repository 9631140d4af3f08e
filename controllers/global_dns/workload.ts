/** Builds the objects that run external-dns for one provider. */
import { Buffer } from "node:buffer";
import {
  Deployment,
  type DesiredMeta,
  DNSEndpoint,
  getApiGroup,
  getObjectKey,
  Ingress,
  type Manifest,
  Secret,
  ServiceAccount,
  type StringMap,
} from "../../lib/kube/mod.ts";
import { type Child, child } from "../../lib/mod.ts";
import { omitIfEmpty, sha256, toCanonicalJson } from "../../lib/util/mod.ts";
import { type Account, buildAccountFlags } from "./account.ts";
import { formatArguments } from "./flags.ts";
import type { Identity } from "./identity.ts";
import { type Cache, ClusterRoleBinding, type Provider, RBAC_GROUP, RoleBinding } from "./kinds.ts";
import { formatOwnerId, getBindingName, getWorkloadName, PROVIDER_KEY, PROVIDER_UID } from "./names.ts";
import type { Settings } from "./options.ts";

export interface Workload {
  readonly provider: Provider;
  readonly account: Account;
  readonly credential: string;
  readonly identity: Identity;
  readonly settings: Settings;
  readonly readsDnsEndpoints: boolean;
  readonly liveDeployment?: Deployment | undefined;
}

type PodSpec = NonNullable<NonNullable<Deployment["spec"]>["template"]["spec"]>;

const CONFIG_HASH = "portico/config-hash";
const READ_VERBS = ["get", "list", "watch"];
const NONROOT_ID = 65532;
const NOBODY_GID = 65534;

/** The RBAC permissions of external-dns. The role is installed with Portico, which can bind it but not modify it. */
export const READER_ROLE: Manifest = {
  apiVersion: `${RBAC_GROUP}/v1`,
  kind: "ClusterRole",
  metadata: { name: "portico-external-dns" },
  rules: [
    { apiGroups: [getApiGroup(Ingress)], resources: [Ingress.plural], verbs: READ_VERBS },
    { apiGroups: [getApiGroup(DNSEndpoint)], resources: [DNSEndpoint.plural], verbs: READ_VERBS },
    { apiGroups: [getApiGroup(DNSEndpoint)], resources: [`${DNSEndpoint.plural}/status`], verbs: ["update"] },
  ],
};

export function buildArguments({ provider, account, identity, settings, readsDnsEndpoints }: Workload): string[] {
  return formatArguments({
    "source": readsDnsEndpoints ? ["ingress", "crd"] : ["ingress"],
    "namespace": settings.sourceNamespace,
    "label-filter": settings.labelFilter,
    "registry": "txt",
    "txt-owner-id": formatOwnerId(identity.installId, provider.metadata),
    "policy": identity.policy,
    // Version 0.22 has a new default prefix and does not fall back to the one that existing objects use.
    "annotation-prefix": "external-dns.alpha.kubernetes.io/",
    "interval": "1m",
    "events": true,
    "log-level": "info",
    ...buildAccountFlags(account),
  });
}

function buildPodSpec(workload: Workload, name: string, secretKeys: readonly string[]): PodSpec {
  const { vendor, config } = workload.account;
  const { mountPath } = vendor;
  const probe = { httpGet: { path: "/healthz", port: "http" }, timeoutSeconds: 5 };
  const env = [
    ...mountPath ? [] : secretKeys.map((key) => ({ name: key, valueFrom: { secretKeyRef: { name, key } } })),
    ...Object.entries(vendor.buildEnvironment?.(config) ?? {}).map(([name, value]) => ({ name, value })),
  ];
  return {
    serviceAccountName: name,
    // Service links create environment variables, and external-dns reads every flag from one.
    enableServiceLinks: false,
    nodeSelector: { "kubernetes.io/os": "linux" },
    securityContext: { runAsNonRoot: true, fsGroup: NOBODY_GID, seccompProfile: { type: "RuntimeDefault" } },
    containers: [{
      name: "external-dns",
      image: workload.settings.image,
      args: buildArguments(workload),
      env: omitIfEmpty(env),
      ports: [{ name: "http", containerPort: 7979, protocol: "TCP" }],
      livenessProbe: { ...probe, initialDelaySeconds: 10 },
      readinessProbe: probe,
      resources: { requests: { cpu: "50m", memory: "64Mi" }, limits: { memory: "256Mi" } },
      securityContext: {
        runAsUser: NONROOT_ID,
        runAsGroup: NONROOT_ID,
        allowPrivilegeEscalation: false,
        readOnlyRootFilesystem: true,
        capabilities: { drop: ["ALL"] },
      },
      volumeMounts: mountPath ? [{ name: "credentials", mountPath, readOnly: true }] : undefined,
    }],
    volumes: mountPath ? [{ name: "credentials", secret: { secretName: name, defaultMode: 0o440 } }] : undefined,
  };
}

function buildReaderBinding({ provider, settings }: Workload, metadata: DesiredMeta, serviceAccount: Child): Child {
  const binding = {
    metadata: { ...metadata, namespace: settings.sourceNamespace, name: getBindingName(provider.metadata) },
    roleRef: { apiGroup: RBAC_GROUP, kind: READER_ROLE.kind, name: READER_ROLE.metadata.name },
    subjects: [{ kind: ServiceAccount.kind, namespace: metadata.namespace, name: metadata.name }],
  };
  const options = { after: [serviceAccount] };
  return settings.sourceNamespace ? child(RoleBinding, binding, options) : child(ClusterRoleBinding, binding, options);
}

function encodeSecretData(data: StringMap): StringMap {
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, Buffer.from(value).toString("base64")]));
}

/**
 * Returns the pod's labels and annotations. The hash of `data` restarts the pod when a credential changes, and is
 * salted with the provider's uid. A restore from backup changes that uid, so the pod keeps the previous uid while
 * `data` is unchanged.
 */
function buildPodMetadata(
  { provider, liveDeployment }: Workload,
  labels: StringMap,
  data: StringMap,
): { labels: StringMap; annotations: StringMap } {
  const computeHash = (salt: string): string => sha256(toCanonicalJson([salt, data]));
  const liveMetadata = liveDeployment?.spec?.template.metadata;
  const previousUid = liveMetadata?.labels?.[PROVIDER_UID];
  const uid = previousUid && computeHash(previousUid) === liveMetadata?.annotations?.[CONFIG_HASH]
    ? previousUid
    : provider.metadata.uid;
  return { labels: { ...labels, [PROVIDER_UID]: uid }, annotations: { [CONFIG_HASH]: computeHash(uid) } };
}

/** Returns the provider's Deployment, or `undefined` if it has none. */
export function getOwnedDeployment({ metadata }: Provider, cache: Cache): Deployment | undefined {
  return cache.listOwned(Deployment).find((deployment) => deployment.metadata.name === getWorkloadName(metadata));
}

/** Returns the children of `workload`. None of them is written until all children in `after` have been applied. */
export function buildWorkloadChildren(workload: Workload, after: readonly Child[]): Child[] {
  const { provider: { metadata: provider }, account, credential, identity } = workload;
  const name = getWorkloadName(provider);
  const matchLabels = { "app.kubernetes.io/name": "external-dns", "app.kubernetes.io/instance": name };
  const labels = { ...matchLabels, [PROVIDER_UID]: provider.uid };
  const metadata = {
    namespace: provider.namespace,
    name,
    labels,
    annotations: { [PROVIDER_KEY]: getObjectKey(provider) },
  };
  const data = account.vendor.buildSecretData(account.config, credential);

  const serviceAccount = child(ServiceAccount, { metadata }, { after });
  const binding = buildReaderBinding(workload, metadata, serviceAccount);
  const secret = child(Secret, { metadata, type: "Opaque", data: encodeSecretData(data) }, { after });
  const deployment = child(
    Deployment,
    {
      metadata: { ...metadata, annotations: { ...metadata.annotations, ...identity.annotations } },
      spec: {
        replicas: 1,
        // This strategy prevents two instances from writing records concurrently.
        strategy: { type: "Recreate" },
        selector: { matchLabels },
        template: {
          metadata: buildPodMetadata(workload, matchLabels, data),
          spec: buildPodSpec(workload, name, Object.keys(data)),
        },
      },
    },
    { after: [identity.configMap, binding, secret] },
  );
  return [serviceAccount, binding, secret, deployment];
}
