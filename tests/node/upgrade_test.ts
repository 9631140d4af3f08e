/** An upgrade from release 0.2, a new CRD, new flags and a takeover restart no running pod. */
import {
  buildApplication,
  buildOwnerReferences,
  buildRouting,
  getChildRef,
  getMainContainer,
} from "../controllers/skiperator/fixtures.ts";
import assert from "../support/assert.ts";
import { formatAuditEntry } from "../support/audit.ts";
import { getReleaseCommand } from "../support/releases.ts";
import { type Json, runPortico, startPortico, waitUntil } from "../support/mod.ts";
import { assertNoFailedRequests, useNode } from "../support/node/mod.ts";
import { loadOwnCrds, startScenario, toEnv, WORKLOAD_IMAGE } from "./scenario.ts";

const command = await getReleaseCommand("51222ab");
const node = useNode({ crds: command ? await loadOwnCrds({ command }) : [] }, (node) => node.startTraefik());
const { cluster } = node;

/** Creates an Application's objects as Skiperator 2 leaves them: those of release 0.2, without Portico's annotations. */
async function createAsSkiperator(namespace: string, args: string[]): Promise<void> {
  const object = buildApplication(namespace, { image: WORKLOAD_IMAGE, replicas: 1 }, "taken");
  const rendered = await runPortico(["render", ...args, "-f", "-", "-o", "json"], {
    stdin: JSON.stringify(object),
    command: command!,
  });
  const app = await cluster.create(object);
  for (const child of JSON.parse(rendered.stdout).items) {
    const annotations = Object.entries(child.metadata.annotations).filter(([key]) => !key.startsWith("portico/"));
    const metadata = {
      ...child.metadata,
      annotations: Object.fromEntries(annotations),
      ownerReferences: buildOwnerReferences(app),
    };
    await cluster.create({ ...child, metadata }, "skiperator");
  }
  await cluster.waitFor(getChildRef(app, "Deployment"), ({ status }) => status.readyReplicas === 1);
}

/** Waits until Kubernetes has acted on the current spec of each workload, and so has created any replacement pod. */
async function waitUntilWorkloadsObserved(namespace: string): Promise<void> {
  for (const kind of ["Deployment", "ReplicaSet", "StatefulSet"]) {
    for (const workload of await cluster.list(kind, namespace)) {
      await cluster.waitFor(workload, ({ metadata, status }) => status.observedGeneration === metadata.generation);
    }
  }
}

node.test(
  "an upgrade restarts no pod under the old CRDs or the new, and the next rollout takes the defaults",
  async () => {
    const scenario = await startScenario(node, "ingress", { command: command! });
    const { namespace, host, controller, deployApplication, listPodUids, waitUntilServing } = scenario;
    const args = [...scenario.args, "--mesh=none"];
    await node.createVolume();
    const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
    const stateful = { enabled: true, volumeClaimTemplates: [{ name: "data", mountPath: "/data", spec: claim }] };
    const [web, worker, routed] = await Promise.all([
      deployApplication(),
      deployApplication({ ingresses: [], replicas: 1, env: toEnv({ START_DELAY: "900" }) }, "worker"),
      deployApplication({ ingresses: [], replicas: 1 }, "routed"),
      deployApplication({ ingresses: [], stateful }, "stateful"),
      cluster.create(
        buildRouting(namespace, { hostname: `paths-${host}`, routes: [{ pathPrefix: "/", targetApp: "routed" }] }),
      ),
    ]);
    await waitUntil(async () => (await listPodUids("app=web")).length === 2);
    await waitUntilServing(web);
    await controller.stop();
    await createAsSkiperator(namespace, args);
    const uids = await listPodUids();
    const requests = await node.startRequests({ host });

    async function assertNoRestart(flags: string[] = []): Promise<Json[]> {
      await using upgraded = await startPortico(cluster, [...args, ...flags]);
      await upgraded.waitUntilIdle();
      await waitUntilWorkloadsObserved(namespace);
      assert.deepEqual(await listPodUids(), uids);
      await upgraded.stop();
      return upgraded.listWrites().filter(({ resource, name }) =>
        !["applications", "routings", "events"].includes(resource) && name !== "taken"
      );
    }
    assert.deepEqual((await assertNoRestart()).map(formatAuditEntry), []);
    await cluster.installCrds(...await loadOwnCrds());
    await cluster.waitFor(web, ({ status }) => status.schemaVersion);
    assert.deepEqual((await assertNoRestart()).map(formatAuditEntry), []);
    await cluster.patch(web, { spec: { enablePDB: false, rollout: {} } });
    await assertNoRestart(["--drain-period=20s", "--default-requests=cpu=1"]);
    assertNoFailedRequests(await requests.stop());

    await using upgraded = await startPortico(cluster, args);
    const apps = [web, worker, routed];
    await Promise.all(apps.map((app) => scenario.releaseSpec(app, { podSettings: { annotations: { release: "2" } } })));
    const deployments = await Promise.all(apps.map((app) => cluster.get(getChildRef(app, "Deployment"))));
    assert.deepEqual(deployments.map((object) => getMainContainer(object).readinessProbe?.tcpSocket.port), [
      8080,
      undefined,
      8080,
    ]);
    assert.partialDeepStrictEqual(deployments[0].spec, {
      minReadySeconds: 10,
      strategy: { rollingUpdate: { maxUnavailable: 0 } },
      template: {
        spec: {
          terminationGracePeriodSeconds: 40,
          containers: [{ lifecycle: { preStop: { sleep: { seconds: 10 } } } }],
        },
      },
    });
    await upgraded.stop();

    const releasedUids = await listPodUids();
    await using reconfigured = await startPortico(cluster, [...args, "--drain-period=20s", "--default-requests=cpu=1"]);
    await reconfigured.waitUntilIdle();
    assert.deepEqual(
      reconfigured.listWrites().filter(({ resource }) => resource !== "events").map(formatAuditEntry),
      [],
    );
    assert.deepEqual(await listPodUids(), releasedUids);
  },
  { ignore: !command },
);
