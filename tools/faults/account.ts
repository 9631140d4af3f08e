/** The service account of a harness. */
import { type Cluster, createRef, type Json } from "../../tests/support/mod.ts";
import { grantPermissions } from "../../tests/support/rbac.ts";

/** Returns the RBAC rules that `manifests` bind to Portico itself. */
export function extractRules(manifests: Json[]): Json[] {
  const bound = new Set(manifests.map(({ roleRef }) => roleRef?.name));
  return manifests.filter(({ rules, metadata }) => rules && bound.has(metadata.name)).flatMap(({ rules }) => rules);
}

export class Account {
  token = "";
  #tokenFile = "";

  private constructor(private readonly cluster: Cluster, private readonly name: string) {}

  /**
   * Creates the account `name` with exactly `rules`. They are granted cluster-wide, so that they survive the deletion
   * of a namespace.
   */
  static async create(cluster: Cluster, name: string, rules: Json[]): Promise<Account> {
    await grantPermissions(cluster, name, [
      createRef("ServiceAccount", "portico-system", "portico"),
      { ...createRef("ClusterRole", "", "faults"), rules },
      {
        ...createRef("ClusterRoleBinding", "", "faults"),
        roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "faults" },
        subjects: [{ kind: "ServiceAccount", namespace: "portico-system", name: "portico" }],
      },
    ]);
    const account = new Account(cluster, name);
    await account.rotateToken();
    return account;
  }

  /** Atomically replaces the token file with a new token, as the kubelet does. */
  async rotateToken(): Promise<void> {
    this.token = await this.cluster.createToken(`system:serviceaccount:portico-system:${this.name}`);
    const temporaryPath = this.cluster.writeFile(`${this.name}.token.new`, this.token);
    Deno.renameSync(temporaryPath, this.#tokenFile = temporaryPath.replace(/\.new$/, ""));
  }

  async writeKubeconfig(server: string): Promise<string> {
    const path = await this.cluster.writeKubeconfig({ server });
    const config = JSON.parse(Deno.readTextFileSync(path));
    config.users[0].user = { tokenFile: this.#tokenFile };
    Deno.writeTextFileSync(path, JSON.stringify(config));
    return path;
  }
}
