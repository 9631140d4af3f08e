/** Runs the patch of the SKIPJob CRD exactly as docs/switching.md prints it. */
import assert from "../support/assert.ts";
import { getManifests, getProjectPath, test, useCluster } from "../support/mod.ts";

const FLAGS = ["--controllers=skipjob", "--webhook-cert-dir=/etc/portico/webhook"];
const INJECTION = "cert-manager.io/inject-ca-from";
const cluster = useCluster();

test("the patch points Skiperator's CRD at the Service and certificate that manifests prints", async () => {
  const [porticoCrd] = await getManifests([...FLAGS, "--crds-only"]);
  const upstreamCrd = structuredClone(porticoCrd);
  upstreamCrd.metadata.annotations[INJECTION] = "skiperator-system/serving-cert";
  upstreamCrd.spec.conversion.webhook.clientConfig.service = {
    namespace: "skiperator-system",
    name: "skiperator-webhook",
    path: "/convert",
    port: 9443,
  };
  await cluster.create(upstreamCrd);

  const { metadata: { name } } = (await getManifests(FLAGS)).find(({ kind }) => kind === "Deployment");
  const page = Deno.readTextFileSync(getProjectPath("docs/switching.md"));
  const [, words, patch] = /kubectl (patch crd skipjobs.*) '([^']*)'/.exec(page)!;
  const { code, stderr } = await cluster.runKubectl([...words!.split(" "), patch!.replaceAll("NAME", name)]);
  assert.equal(code, 0, stderr);
  const patched = await cluster.get(upstreamCrd);
  assert.partialDeepStrictEqual(patched.spec.conversion, porticoCrd.spec.conversion);
  assert.equal(patched.metadata.annotations[INJECTION], porticoCrd.metadata.annotations[INJECTION]);
});
