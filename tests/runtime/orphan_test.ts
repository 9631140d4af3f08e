import assert from "../support/assert.ts";
import { BASE_FLAGS, buildProxy, CRDS, setEnvoy } from "../controllers/httpproxy/fixtures.ts";
import { test, useCluster, usePortico } from "../support/mod.ts";

const cluster = useCluster({ crds: CRDS }, (cluster) => setEnvoy(cluster));
const portico = usePortico(cluster, BASE_FLAGS);

test("an orphaned child is not adopted by its deleted owner, whichever watch event arrives first", async () => {
  const namespace = await cluster.createNamespace();
  const proxies = await Promise.all(
    Array.from({ length: 30 }, (_, i) => cluster.create(buildProxy(namespace, `p${i}`))),
  );
  await portico.assertNoWrites(async () => {
    const children = [...await cluster.list("Certificate", namespace), ...await cluster.list("DNSEndpoint", namespace)];
    assert.equal(children.length, 2 * proxies.length);
    // Portico resumes with the children's events first, as it would if the owners' watch lagged.
    portico.signal("SIGSTOP");
    await Promise.all(children.map((child) => cluster.patch(child, { metadata: { ownerReferences: null } })));
    await Promise.all(proxies.map((owner) => cluster.remove(owner)));
    portico.signal("SIGCONT");
  });
});
