import assert from "../../support/assert.ts";
import { type Cluster, createRef, type Json, runPortico } from "../../support/mod.ts";

export const NAMESPACE = "cattle-global-data";
export const CONTROLLER = "--controllers=global-dns";
/** Every credential in these tests has this prefix, so that output can be searched for leaks. */
export const CREDENTIAL_PREFIX = "hush-";

export function buildRoute53Spec(overrides: Json = {}): Json {
  return { route53ProviderConfig: { accessKey: "KEYID", secretKey: `${CREDENTIAL_PREFIX}aws`, ...overrides } };
}

export function buildCloudflareSpec(overrides: Json = {}): Json {
  return { cloudflareProviderConfig: { apiKey: `${CREDENTIAL_PREFIX}cf`, ...overrides } };
}

export function buildAlidnsSpec(overrides: Json = {}): Json {
  return { alidnsProviderConfig: { accessKey: "KEYID", secretKey: `${CREDENTIAL_PREFIX}ali`, ...overrides } };
}

/** Returns a provider whose root domain is derived from `name`, unless `spec` sets one. */
export function buildProvider(name: string, spec: Json = buildRoute53Spec(), metadata: Json = {}): Json {
  return {
    apiVersion: "management.cattle.io/v3",
    kind: "GlobalDnsProvider",
    metadata: { namespace: NAMESPACE, name, ...metadata },
    spec: { rootDomain: `${name}.test`, ...spec },
  };
}

export function buildCredentialSecret(name: string, value: string, forProvider?: string, namespace = NAMESPACE): Json {
  const annotations = forProvider && { "portico/dns-provider": forProvider };
  return { kind: "Secret", metadata: { namespace, name, annotations }, data: { [name]: btoa(value) } };
}

/** Returns a reference to the provider's workload object of `kind`. */
export function getChildRef(kind: string, { metadata: { namespace, name } }: Json): Json {
  if (kind === "ClusterRoleBinding") return createRef(kind, "", `portico:${namespace}:external-dns-${name}`);
  return createRef(kind, namespace, `external-dns-${name}`);
}

export function buildForeignDeployment(name: string, container: Json = {}): Json {
  const labels = { app: name };
  const spec = { containers: [{ name: "main", image: "other", ...container }] };
  return {
    ...createRef("Deployment", NAMESPACE, name),
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  };
}

export const getContainer = (deployment: Json): Json => deployment.spec.template.spec.containers[0];

export function decodeSecretData(secret: Json): Record<string, string> {
  return Object.fromEntries(Object.entries<string>(secret.data).map(([key, value]) => [key, atob(value)]));
}

/** Waits until the Deployment of `provider` has all `expectedArguments`, and returns the Deployment. */
export function waitForArguments(cluster: Cluster, provider: Json, ...expectedArguments: string[]): Promise<Json> {
  return cluster.waitFor(getChildRef("Deployment", provider), (deployment) => {
    const { args } = getContainer(deployment);
    for (const arg of expectedArguments) assert(args.includes(arg), `${arg} is not among ${args.join(" ")}`);
    return true;
  });
}

/** Waits until `provider` has a current Ready condition with `reason` and `message`, and returns the provider. */
export function waitForReadyReason(cluster: Cluster, provider: Json, reason: string, message = /./): Promise<Json> {
  return cluster.waitFor(provider, ({ metadata, status }) => {
    assert.equal(status?.observedGeneration, metadata.generation);
    const ready = status.conditions.find(({ type }: Json) => type === "Ready");
    assert.deepEqual([ready.reason, ready.status], [reason, reason === "Available" ? "True" : "False"], ready.message);
    assert.match(ready.message, message);
  });
}

export async function getBindingSubjects(cluster: Cluster, binding: string): Promise<string[] | undefined> {
  const roleBinding = await cluster.get(createRef("RoleBinding", NAMESPACE, binding));
  return roleBinding && (roleBinding.subjects ?? []).map(({ kind, name }: Json) => `${kind} ${name}`);
}

export async function isAllowed(cluster: Cluster, user: string, resourceAttributes: Json): Promise<boolean> {
  const review = await cluster.create({
    kind: "SubjectAccessReview",
    metadata: {},
    spec: { user, resourceAttributes },
  });
  return review.status.allowed;
}

/** Runs `portico diff` on `objects` and returns stdout followed by stderr. */
export async function runDiff(cluster: Cluster, flags: string[], objects: Json[]): Promise<string> {
  const stdin = objects.map((object) => JSON.stringify(object)).join("\n---\n");
  const env = { KUBECONFIG: await cluster.writeKubeconfig() };
  const { stdout, stderr } = await runPortico(["diff", CONTROLLER, ...flags, "-f", "-"], { stdin, env });
  return stdout + stderr;
}
