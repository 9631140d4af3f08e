/** Restores a real etcd to an earlier state while Portico is running. */
import assert from "../support/assert.ts";
import { ARGS, buildDeployment, getWidgetCrd, putWidget, SAMPLE } from "../runtime/sample/mod.ts";
import { createRef, startPortico, test, useCluster } from "../support/mod.ts";

const cluster = useCluster({}, async (cluster) => cluster.installCrds(await getWidgetCrd()));

test("after etcd is restored and others write past the old revision, nothing is repaired from the old cache", async () => {
  const buildSpec = (image: string) => ({ children: [buildDeployment({ image })] });
  const web = createRef("Deployment", "default", "web");
  await using portico = await startPortico(cluster, ARGS, { ...SAMPLE, expectForbidden: true });
  await putWidget(cluster, "default", buildSpec("web:1"));
  const restore = await cluster.createBackup();
  let revision = 0;
  const write = async () => {
    const written = await cluster.update({ ...createRef("ConfigMap", "default", "busy"), data: { at: `${revision}` } });
    revision = Number(written.metadata.resourceVersion);
  };
  for (let i = 0; i < 40; i++) await write();
  const lost = await putWidget(cluster, "default", buildSpec("web:2"));
  await portico.waitUntilIdle();

  portico.signal("SIGSTOP");
  await restore();
  await cluster.create({ ...createRef("Widget", "default", "new"), spec: {} });
  do await write(); while (revision < Number(lost.metadata.resourceVersion) + 20);
  const scaled = await cluster.patch(web, { spec: { replicas: 3 } });
  const before = portico.listWrites().length;
  portico.signal("SIGCONT");

  await cluster.waitFor(createRef("Widget", "default", "new"), ({ status }) => status?.observedGeneration === 1);
  await portico.waitForLog(/resource version has decreased/);
  await portico.waitUntilIdle();
  assert.deepEqual(portico.listWrites().slice(before).filter(({ name }) => name === "web" || name === "w"), []);
  assert.deepEqual((await cluster.get(web)).spec, scaled.spec);

  await putWidget(cluster, "default", buildSpec("web:3"));
  assert.equal((await cluster.get(web)).spec.template.spec.containers[0].image, "web:3");
});
