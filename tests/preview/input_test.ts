/** `render` interprets its input as kubectl and the API server do, and reports every error in it. */
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { join } from "node:path";
import { Cache } from "../../lib/cache/cache.ts";
import { Deployment, Secret, Service } from "../../lib/kube/mod.ts";
import { FakeApiServer } from "../../lib/fake_apiserver/server.ts";
import { formatYaml } from "../../lib/util/yaml.ts";
import { createTempDir, type Json, runPortico, runProcess, test } from "../support/mod.ts";
import { SOURCE_COMMAND } from "../support/project.ts";

const RENDER = ["render", "--service-name=projectcontour/envoy"];
/** Runs with the binary's permissions, under which Deno cannot open /dev/stdin. */
const RESTRICTED = SOURCE_COMMAND.flatMap((word) =>
  word === "-A" ? ["--allow-read", "--allow-env", "--allow-sys"] : word
);
const formatDocuments = (...objects: Json[]) => objects.map(formatYaml).join("---\n");
const buildApplication = (name: string, spec: Json = {}): Json => ({
  apiVersion: "skiperator.kartverket.no/v1alpha1",
  kind: "Application",
  metadata: { name },
  spec: { image: "web:1", port: 80, ...spec },
});
const runRender = (stdin: string | Uint8Array, args = ["-f", "-"]) =>
  runPortico([...RENDER, ...args], { stdin, command: RESTRICTED });

test("UTF-16 with a byte order mark, and /dev/stdin, produce the same result as UTF-8", async () => {
  const input = formatDocuments(buildApplication("web", { env: [{ name: "TOWN", value: "Tromsø" }] }));
  const clean = await runRender(input);
  assert.match(clean.stdout, /Tromsø/);
  const encodeUtf16 = () => Buffer.from(`\ufeff${input.replaceAll("\n", "\r\n")}`, "utf16le");
  assert.deepEqual(await runRender(encodeUtf16()), clean);
  assert.deepEqual(await runRender(encodeUtf16().swap16(), ["-f", "/dev/stdin"]), clean);
});

test("a repeated key is a warning with its file and line", async () => {
  const { code, stdout, stderr } = await runRender(`${formatDocuments(buildApplication("web"))}  image: web:2\n`);
  assert.equal(code, 0);
  assert.match(stdout, /image: web:2/);
  assert.match(stderr, /warning: standard input:8: The key "image" is repeated, so its value at line 6 is lost/);
});

test("a kustomization that changes or adds objects fails, and says to pipe kubectl kustomize", async () => {
  await using directory = createTempDir();
  Deno.writeTextFileSync(join(directory.path, "web.yaml"), formatDocuments(buildApplication("web")));
  const cases: [Json, number][] = [
    [{ resources: ["web.yaml"] }, 0],
    [{ resources: ["web.yaml"], namespace: "shop" }, 1],
    [{ apiVersion: "kustomize.config.k8s.io/v1beta1", kind: "Kustomization", resources: ["../base"] }, 1],
  ];
  for (const [kustomization, expected] of cases) {
    Deno.writeTextFileSync(join(directory.path, "kustomization.yaml"), formatDocuments(kustomization));
    const { code, stderr } = await runRender("", ["-f", directory.path]);
    assert.equal(code, expected, stderr);
    assert(stderr.includes(`\`kubectl kustomize ${directory.path}\``), stderr);
  }
});

test("a misspelt kind, group or key is invalid", async () => {
  const proxy = { apiVersion: "projectcontour.io/v1", kind: "HTTPProxy", metadata: { name: "p" } };
  const cases: [Json, RegExp][] = [
    [{ ...buildApplication("a"), kind: "Aplication" }, /"Aplication" .* must be "Application"/],
    [
      { ...buildApplication("b"), apiVersion: "skiperator.kartverket.on/v1alpha1" },
      /kartverket.on.* must be "Application"/,
    ],
    [{ apiVersion: "v1", kind: "Configmap", metadata: { name: "c" } }, /"Configmap" .* must be "ConfigMap"/],
    [{ ...buildApplication("d"), metadata: { name: "d", namepsace: "shop" } }, /namepsace is not .* Write namespace/],
    [{ ...proxy, spec: { virtualhosts: {} } }, /spec.virtualhosts is not a known field. Write virtualhost/],
    [{ ...proxy, sepc: {} }, /sepc is not a known field. Write spec/],
  ];
  const { code, stderr } = await runRender(formatDocuments(...cases.map(([object]) => object)));
  assert.equal(code, 1);
  for (const [, pattern] of cases) assert.match(stderr, new RegExp(`invalid: .*${pattern.source}`));
});

test("an object that no controller watches is reported in a note, and the exit code is 0", async () => {
  const { code, stderr } = await runRender(
    formatDocuments(
      { ...buildApplication("job"), kind: "Unrelated" },
      { apiVersion: "ingress.k8s.ngrok.com/v1alpha1", kind: "TCPEdge", metadata: { name: "edge" } },
      { apiVersion: "kustomize.toolkit.fluxcd.io/v1", kind: "Kustomization", metadata: { name: "flux" }, spec: {} },
      buildApplication("web"),
    ),
    ["-f", "-", "--watch-namespace=shop"],
  );
  assert.equal(code, 0, stderr);
  for (const kind of ["Unrelated", "TCPEdge"]) assert.match(stderr, new RegExp(`note: .*"${kind}" .* is ignored`));
  assert.match(stderr, /note: .*default\/web: Ignored, because its namespace is not watched/);
});

test("a Service whose name starts with a digit is invalid before Kubernetes 1.36", async () => {
  const stdin = formatDocuments(buildApplication("3d-viewer"));
  const old = await runRender(stdin);
  assert.equal(old.code, 1);
  assert.match(old.stderr, /invalid: .*metadata.name.*"3d-viewer"/);
  assert.equal((await runRender(stdin, ["-f", "-", "--kubernetes-version=1.36"])).code, 0);
});

test("a generated object is rejected for the names and metadata that the server rejects", async () => {
  const template = { metadata: { labels: { a: "b c" } } };
  const cases: [Json, Json, Json, RegExp][] = [
    [Service, { name: "a.b" }, {}, /metadata.name is "a.b"/],
    [Service, { name: "3d" }, {}, /must start with a letter/],
    [Secret, { name: "a".repeat(254) }, {}, /at most 253/],
    [Secret, { labels: { a: "b".repeat(64) } }, {}, /metadata.labels.a is/],
    [Secret, { annotations: { "a b": "" } }, {}, /a key of metadata.annotations/],
    [Secret, { annotations: { a: "é".repeat(131_072) } }, {}, /at most 256 KiB/],
    [Deployment, {}, { spec: { template } }, /spec.template.metadata.labels.a is "b c"/],
  ];
  for (const [kind, metadata, body, message] of cases) {
    const object = { ...body, metadata: { namespace: "shop", name: "a", ...metadata } };
    await assert.rejects(new FakeApiServer(new Cache(), 34).apply(kind, object, "portico"), { code: 422, message });
  }
});

test("no finding quotes a value that may contain a credential", async () => {
  const specs = [
    { env: { A: "hunter2" } },
    { env: ["A=hunter2"] },
    { env: "A=hunter2" },
    { env: [{ name: "A", value: 271828 }] },
    { env: [{ name: "A", value: { b: "hunter2" } }] },
    { command: "login -p hunter2" },
    { image: "https://me:hunter2@example.com/web" },
  ];
  const stdin = formatDocuments(...specs.map((spec, i) => buildApplication(`app${i}`, spec)));
  const { stdout, stderr } = await runRender(stdin);
  specs.forEach((_, i) => assert.match(stderr, new RegExp(`invalid: .*default/app${i}: `)));
  assert.match(stderr, /spec.env is a map, but must be a list/);
  const pasted = await runRender("", ["-f", stdin]);
  assert.match(pasted.stderr, /takes a file's name, not its content/);
  assert.doesNotMatch(stdout + stderr + pasted.stderr, /hunter2|271828/);
});

test("a closed pipe changes neither the exit code nor the findings", async () => {
  const stdin = formatDocuments(
    buildApplication("bad", { port: "x" }),
    ...Array.from({ length: 60 }, (_, i) => buildApplication(`a${i}`)),
  );
  const runPiped = (redirect: string) =>
    runProcess([
      "sh",
      "-c",
      `{ "$@" ${redirect}; echo "exit $?" >&2; } | head -1`,
      "sh",
      ...SOURCE_COMMAND,
      ...RENDER,
      "-f",
      "-",
    ], { stdin });
  assert.match((await runPiped("")).stderr, /invalid: .*default\/bad: spec.port .*\nexit 1\n$/);
  assert.equal((await runPiped("2>&1")).stderr, "exit 1\n");
});
