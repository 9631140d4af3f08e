/** The released artifact works by itself: from an empty directory, with the binary's permissions and V8 flags. */
import { delimiter, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import config from "../deno.json" with { type: "json" };
import { isInstalled, runChecked } from "./install/tools.ts";
import assert from "./support/assert.ts";
import { buildShippedCommand, RUNTIME_FLAGS } from "./support/bundle.ts";
import {
  applyAll,
  createRef,
  createTempDir,
  getManifests,
  getProjectPath,
  type PorticoOptions,
  readManifests,
  runPortico,
  startPortico,
  test,
  useCluster,
} from "./support/mod.ts";

const FLAGS = ["--controllers=httpproxy", "--service-name=projectcontour/envoy", "--default-issuer-name=letsencrypt"];

const directories = new AsyncDisposableStack();
const shipped = { command: [] as string[], cwd: "" };
const cluster = useCluster({ crds: ["contour", "external-dns", "cert-manager"] }, async () => {
  shipped.command = await buildShippedCommand(directories.use(createTempDir()).path);
  shipped.cwd = directories.use(createTempDir()).path;
});
Deno.test.afterAll(() => directories.disposeAsync());

test("the binary may not write files or load native code", () => {
  assert.deepEqual(RUNTIME_FLAGS.filter((flag) => /^--allow-(all|write|ffi)/.test(flag)), []);
});

test("the binary prints its version", async () => {
  const { code, stdout, stderr } = await runPortico(["version"], shipped);
  assert.equal(code, 0, stderr);
  assert(stdout.includes(config.version), stdout);
});

test("the binary prints the same manifests and CRDs as the source", async () => {
  for (const args of [FLAGS, ["--controllers=all", "--crds-only"]]) {
    assert.deepEqual(await getManifests(args, shipped), await getManifests(args));
  }
});

// Deno requires a `sys` permission to read the trusted certificate authorities, and it cannot be granted individually.
test("with no authority in the kubeconfig, the binary trusts the machine's", async () => {
  const kubeconfig = JSON.parse(await Deno.readTextFile(await cluster.writeKubeconfig()));
  kubeconfig.clusters[0].cluster = { server: cluster.server };
  const KUBECONFIG = cluster.writeFile("no-authority", JSON.stringify(kubeconfig));
  for (const variable of ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"]) {
    const env = { KUBECONFIG, [variable]: cluster.writeFile("trusted.pem", cluster.authority.cert) };
    const { code, stderr } = await runPortico(["hosts"], { ...shipped, env });
    assert.equal(code, 0, stderr);
  }
});

test("the binary leads, reconciles, serves its probes and stops cleanly", () => assertReconcilesExample(shipped));

test("installed from a git URL, it does the same with the same permissions", async () => {
  await using directory = createTempDir();
  const [origin, clone] = [join(directory.path, "origin"), join(directory.path, "clone")];
  // Creates a repository from the working tree, including uncommitted files.
  const git = ["git", `--git-dir=${origin}`, `--work-tree=${getProjectPath("")}`];
  const author = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"];
  await runChecked(["git", "init", "--bare", origin]);
  await runChecked([...git, "add", "--all"]);
  await runChecked([...git, ...author, "commit", "--no-verify", "--message=Portico"]);

  const PATH = [join(directory.path, "bin"), dirname(Deno.execPath()), Deno.env.get("PATH")].join(delimiter);
  await runChecked(["git", "clone", pathToFileURL(origin).href, clone]);
  await runChecked([Deno.execPath(), "task", "install"], {
    cwd: clone,
    env: { PATH, DENO_INSTALL_ROOT: directory.path },
  });
  const launcher = join(directory.path, "bin", "portico");
  const flags = (await Deno.readTextFile(launcher)).match(/--(allow-|deny-|v8-flags|no-prompt)\S*/g);
  assert.deepEqual(flags?.sort(), RUNTIME_FLAGS.toSorted());
  await assertReconcilesExample({ command: [launcher], cwd: shipped.cwd, env: { PATH } });
}, { ignore: !await isInstalled("git") });

async function assertReconcilesExample(program: PorticoOptions): Promise<void> {
  await applyAll(cluster, readManifests(getProjectPath("examples/httpproxy")));
  for (const kind of ["DNSEndpoint", "Certificate"]) await cluster.remove(createRef(kind, "shop", "storefront"));
  await using running = await startPortico(cluster, [...FLAGS, "--leader-election=true"], program);
  await running.waitUntilIdle();
  assert.partialDeepStrictEqual(await cluster.get(createRef("DNSEndpoint", "shop", "storefront")), {
    spec: { endpoints: [{ dnsName: "shop.example.com", targets: ["203.0.113.10"] }] },
  });
  assert.partialDeepStrictEqual(await cluster.get(createRef("Certificate", "shop", "storefront")), {
    spec: { dnsNames: ["shop.example.com"] },
  });
  assert.deepEqual([await running.getProbeStatus("/healthz"), await running.getProbeStatus("/readyz")], [200, 200]);
  assert.equal(await running.stop(), 0);
  assert.deepEqual(running.logs.filter(({ level }) => level === "raw" || level === "error"), []);
}
