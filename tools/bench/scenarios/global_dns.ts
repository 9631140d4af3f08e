import assert from "../../../tests/support/assert.ts";
import { planAccess } from "../../../controllers/global_dns/access.ts";
import { parseAccount } from "../../../controllers/global_dns/account.ts";
import { options } from "../../../controllers/global_dns/options.ts";
import { buildWorkloadChildren, READER_ROLE } from "../../../controllers/global_dns/workload.ts";
import {
  buildCredentialSecret,
  buildProvider,
  buildRoute53Spec,
  getContainer,
  NAMESPACE,
} from "../../../tests/controllers/global_dns/fixtures.ts";
import { createRef, type Json } from "../../../tests/support/mod.ts";
import type { Scenario } from "../scenario.ts";
import type { Trial } from "../trial.ts";

const INSTALL_ID = "bench";
const KEY = "k".repeat(40);
const SMALL_PROVIDER_COUNT = 10;

const SHARED_SETTINGS = {
  controller: "global-dns",
  crds: ["external-dns"],
  ownCrds: true,
  flags: [`--global-dns-install-id=${INSTALL_ID}`],
} satisfies Partial<Scenario>;

export const scenarios: Scenario[] = [{
  ...SHARED_SETTINGS,
  name: "global-dns-settle",
  method: "Until every provider has its Deployment and its status. The floor sends eight writes for each: the " +
    "finalizer, a Role and its binding, four workload objects and the status. Portico also starts up, lists, fetches " +
    'each credential and records an Event. "Writing" runs from the first Role to the last status, for both alike.',
  size: 200,
  floor: true,
  async run(trial) {
    const { monitored, first, last } = await runUntilConverged(trial, trial.size);
    return {
      "time (s)": monitored.getElapsedSeconds(last),
      "writing (s)": (last - first) / 1000,
      ...monitored.getResourceUsage(),
    };
  },
}, {
  ...SHARED_SETTINGS,
  name: "global-dns-restart",
  method: "A restart on a converged cluster: from spawning until it stops writing and using CPU.",
  size: 200,
  async run(trial) {
    await (await runUntilConverged(trial, trial.size)).monitored.stop();
    const monitored = await trial.start();
    const measurements = {
      "time (s)": monitored.getElapsedSeconds(await monitored.waitUntilIdle()),
      ...monitored.getResourceUsage(),
    };
    await verifyEndState(trial, trial.size);
    return measurements;
  },
}, {
  ...SHARED_SETTINGS,
  name: "global-dns-unrelated-secrets",
  method:
    `Resident memory ten seconds after a start on ${SMALL_PROVIDER_COUNT} converged providers: alone, then what unrelated 4 kB ` +
    "Secrets in another namespace add, then what as many more add in the provider namespace, which is watched.",
  size: 10_000,
  async run(trial) {
    await (await runUntilConverged(trial, SMALL_PROVIDER_COUNT)).monitored.stop();
    const measureWithSecrets = async (namespace: string) => {
      const buildSecret = (index: number) =>
        buildCredentialSecret(`unrelated-${index}`, "x".repeat(4096), undefined, namespace);
      await trial.create(Array.from({ length: trial.size }, (_, index) => buildSecret(index)));
      return trial.measureIdleMemory();
    };
    const [baseline, withOtherNamespace, withProviderNamespace] = [
      await trial.measureIdleMemory(),
      await measureWithSecrets("elsewhere"),
      await measureWithSecrets(NAMESPACE),
    ];
    await verifyEndState(trial, SMALL_PROVIDER_COUNT);
    return {
      "alone (MB)": baseline,
      "elsewhere (+MB)": withOtherNamespace - baseline,
      "provider namespace (+MB)": withProviderNamespace - withOtherNamespace,
    };
  },
}];

async function runUntilConverged(trial: Trial, count: number) {
  const names = Array.from({ length: count }, (_, index) => `account-${index}`);
  const buildSpec = (name: string) => ({
    ...buildRoute53Spec({ secretKey: `${NAMESPACE}:${name}` }),
    members: [{ userName: name }],
  });
  await trial.create([READER_ROLE, ...names.map((name) => buildCredentialSecret(name, KEY, name))]);
  const providers = await trial.create(names.map((name) => buildProvider(name, buildSpec(name))));
  const [roles, deployments] = [await trial.observe("Role"), await trial.observe("Deployment")];
  const reported = await trial.observe("GlobalDnsProvider", {
    predicate: ({ status }) => status?.ownerId !== undefined,
  });
  const monitored = await trial.start({ buildNecessaryWrites: () => buildNecessaryWrites(providers) });
  const times = await monitored.waitForCounts([roles, count], [deployments, count], [reported, count]);
  await monitored.waitUntilIdle();
  await verifyEndState(trial, count);
  return { monitored, ...times };
}

/**
 * Returns the floor's writes for `providers`. Portico's own builders create the children, so the server load is equal.
 */
function buildNecessaryWrites(providers: Json[]): Json[] {
  const buildStub = ({ apiVersion, kind, metadata: { namespace, name } }: Json, overrides = {}) => (
    { apiVersion, kind, metadata: { namespace, name, ...overrides } }
  );
  const buildChildren = (owner: Json) => {
    const workload = buildWorkloadChildren({
      provider: owner,
      account: parseAccount(owner)!,
      credential: KEY,
      identity: { installId: INSTALL_ID, policy: "upsert-only", annotations: {}, configMap: undefined, problems: [] },
      settings: { image: options.image.default } as Json,
      readsDnsEndpoints: true,
    }, []);
    const { apiVersion, kind, metadata: { name, uid } } = owner;
    const ownerReferences = [{ apiVersion, kind, name, uid, controller: true }];
    return [...planAccess(owner, undefined as never).children, ...workload].map(({ object }) =>
      object.metadata.namespace ? { ...object, metadata: { ...object.metadata, ownerReferences } } : object
    );
  };
  return [
    ...providers.map((owner) => buildStub(owner, { finalizers: ["portico/global-dns"] })),
    ...providers.flatMap(buildChildren),
    ...providers.map((owner) => ({ ...buildStub(owner), status: { ownerId: `${INSTALL_ID}_${owner.metadata.name}` } })),
  ];
}

async function verifyEndState({ cluster }: Trial, count: number): Promise<void> {
  for (const kind of ["Role", "RoleBinding", "ServiceAccount", "ClusterRoleBinding", "Secret", "Deployment"]) {
    assert.equal((await cluster.list(kind, "", { labelSelector: "portico/provider-uid" })).length, count, kind);
  }
  const { args } = getContainer(await cluster.get(createRef("Deployment", NAMESPACE, "external-dns-account-0")));
  assert.partialDeepStrictEqual(args, [`--txt-owner-id=${INSTALL_ID}_account-0`, "--domain-filter=account-0.test"]);
}
