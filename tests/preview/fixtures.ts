/** Installs every example in a cluster, for the tests of commands that run all controllers. */
import {
  applyAll,
  type Cluster,
  type ClusterOptions,
  createRef,
  getManifests,
  getProjectPath,
  type Json,
  readManifests,
} from "../support/mod.ts";
import { grantPermissions } from "../support/rbac.ts";

export const FLAGS = [
  "--service-name=projectcontour/envoy",
  "--default-issuer-name=letsencrypt",
  "--resolve-digests=false",
];
export const VENDOR_CRDS: ClusterOptions["crds"] = [
  "contour",
  "external-dns",
  "cert-manager",
  "istio",
  "istio-extra",
  "prometheus-operator",
];

export function readExamples(): Json[] {
  const directories = Array.from(Deno.readDirSync(getProjectPath("examples")), ({ name }) => name).sort();
  return directories.flatMap((name) => readManifests(getProjectPath(`examples/${name}`)));
}

export async function installExamples(cluster: Cluster): Promise<void> {
  await cluster.installCrds(...await getManifests(["--controllers=all", "--crds-only"]));
  const installation = await getManifests(["--controllers=global-dns"]);
  const isNamespace = ({ kind }: Json) => kind === "Namespace";
  await applyAll(cluster, [
    ...readExamples().filter(isNamespace),
    ...installation.filter(({ metadata }) => metadata.name === "portico-external-dns"),
    ...readExamples().filter((object) => !isNamespace(object)),
  ]);
}

/**
 * Creates a ServiceAccount with `rules` in `namespace`, or cluster-wide by default. Returns its user name and
 * environment.
 */
export async function createAccount(cluster: Cluster, name: string, rules: Json[], namespace = "") {
  const kind = namespace ? "Role" : "ClusterRole";
  const { user } = await grantPermissions(cluster, name, [
    createRef("ServiceAccount", "default", "user"),
    { ...createRef(kind, namespace, "permissions"), rules },
    {
      ...createRef(`${kind}Binding`, namespace, "permissions"),
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind, name: "permissions" },
      subjects: [{ kind: "ServiceAccount", namespace: "default", name: "user" }],
    },
  ]);
  return { user, env: { KUBECONFIG: await cluster.writeKubeconfig({ user }) } };
}

export const READ_ALL = [{ apiGroups: ["*"], resources: ["*"], verbs: ["get", "list"] }];
