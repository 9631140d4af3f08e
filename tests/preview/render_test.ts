/** Runs `portico render` as a process, without a cluster and without network permission. */
import { dump, loadAll } from "js-yaml";
import assert from "../support/assert.ts";
import { dirname, join } from "node:path";
import {
  createTempDir,
  getProjectPath,
  type Json,
  readManifests,
  runPortico,
  runProcess,
  test,
} from "../support/mod.ts";
import { SOURCE_COMMAND } from "../support/project.ts";

const FLAGS = ["--service-name=projectcontour/envoy", "--default-issuer-name=letsencrypt"];
const OFFLINE = SOURCE_COMMAND.flatMap((word) =>
  word === "-A" ? ["-A", "--deny-net", "--deny-run", "--deny-write"] : word
);
const readExample = (name: string) => readManifests(getProjectPath(`examples/${name}`));
const formatDocuments = (...objects: Json[]) => objects.map((object) => dump(object)).join("---\n");
const listTitles = (objects: Json[]) => objects.map(({ kind, metadata }) => `${kind} ${metadata.name}`);
const [, envoy] = readExample("httpproxy/envoy.yaml");

function buildProxy(name: string, metadata: Json = {}): Json {
  return {
    apiVersion: "projectcontour.io/v1",
    kind: "HTTPProxy",
    metadata: { name, namespace: "shop", ...metadata },
    spec: { virtualhost: { fqdn: `${name}.example.com` } },
  };
}

async function runRender(stdin: string | Uint8Array, args = ["-f", "-"], cwd?: string) {
  const result = await runPortico(["render", ...FLAGS, ...args], { stdin, cwd, command: OFFLINE });
  return { ...result, objects: loadAll(result.stdout) as Json[] };
}

function writeFiles(directory: string, files: Record<string, string>): void {
  for (const [name, content] of Object.entries(files)) {
    Deno.mkdirSync(dirname(join(directory, name)), { recursive: true });
    Deno.writeTextFileSync(join(directory, name), content);
  }
}

test("every example renders with no network, and the same each time, as YAML and as JSON", async () => {
  const [first, again, json] = await Promise.all(
    ["yaml", "yaml", "json"].map((form) => runRender("", ["-f", getProjectPath("examples"), "-o", form])),
  );
  assert.equal(first!.code, 0, first!.stderr);
  assert.equal(first!.stdout, again!.stdout);
  assert.deepEqual(JSON.parse(json!.stdout), { apiVersion: "v1", kind: "List", items: first!.objects });
  const kinds = new Set(first!.objects.map(({ kind }) => kind));
  for (const kind of ["DNSEndpoint", "Ingress", "VirtualService", "Request", "Secret"]) assert(kinds.has(kind), kind);
  assert.doesNotMatch(first!.stdout, /ownerReferences/);
});

test("one controller's output feeds the next", async () => {
  const { objects } = await runRender(formatDocuments(readExample("ngrok").findLast(({ kind }) => kind === "TLSEdge")));
  const requests = objects.filter(({ kind }) => kind === "Request").map(({ resource }) => resource);
  assert.deepEqual(requests, ["reserved domain", "endpoint"]);
});

test("children exported with kubectl are updated, or reported as deleted", async () => {
  const [, , payments] = readExample("httpproxy/shop.yaml");
  const buildOwnedMetadata = (name: string) => ({
    annotations: { "portico/applied": "earlier" },
    ownerReferences: [{ apiVersion: payments.apiVersion, kind: "HTTPProxy", name, uid: name, controller: true }],
  });
  const [certificate, record] = (await runRender(formatDocuments(envoy, payments))).objects;
  const { objects, stderr } = await runRender(formatDocuments(
    envoy,
    { ...payments, metadata: { ...payments.metadata, uid: "payments", resourceVersion: "7" } },
    {
      ...certificate,
      metadata: { ...certificate.metadata, ...buildOwnedMetadata("payments") },
      spec: { ...certificate.spec, revisionHistoryLimit: 3 },
    },
    { ...buildProxy("old", { uid: "old" }), spec: {} },
    { ...record, metadata: { namespace: "shop", name: "old", ...buildOwnedMetadata("old") } },
  ));
  assert.deepEqual(objects.map(({ spec }) => spec), [certificate.spec, record.spec]);
  assert.equal(objects[0].metadata.ownerReferences[0].uid, "payments");
  assert.match(stderr, /DNSEndpoint shop\/old: It would be deleted/);
});

test("the issuance rate limit defers no certificate", async () => {
  const { objects } = await runRender(formatDocuments(...readExample("httpproxy")), [
    "-f",
    "-",
    "--certificate-apply-limit=0.001",
  ]);
  assert.equal(objects.filter(({ kind }) => kind === "Certificate").length, 2);
});

test("all common input formats produce the same result", async () => {
  const objects = [envoy, buildProxy("a"), buildProxy("b")];
  const clean = await runRender(formatDocuments(...objects));
  assert.deepEqual(listTitles(clean.objects), ["DNSEndpoint a", "DNSEndpoint b"]);
  const untyped = objects.slice(1).map(({ metadata, spec }) => ({ metadata, spec }));
  const forms = {
    "a BOM and CRLF": `\ufeff${formatDocuments(...objects).replaceAll("\n", "\r\n")}`,
    "files with BOMs, joined": objects.map((object) => `\ufeff---\n${formatDocuments(object)}`).join(""),
    "Helm's output": `---\n# Source: a.yaml\n\n---\n${
      formatDocuments(...objects, { apiVersion: "a.io/v1", kind: "Other" })
    }---\n`,
    "a BOM after a separator": objects.map((object) => `---\n\ufeff${formatDocuments(object)}`).join(""),
    "Helm's output for a chart from a registry": `Pulled: example.com/c:1\nDigest: sha256:ab\n---\n${
      formatDocuments(...objects)
    }`,
    "a List": formatDocuments({ apiVersion: "v1", kind: "List", items: objects }),
    "a typed list": formatDocuments(envoy, {
      apiVersion: "projectcontour.io/v1",
      kind: "HTTPProxyList",
      items: untyped,
    }),
    "JSON with tabs": JSON.stringify(objects, null, "\t"),
    "jq's output": objects.map((object) => JSON.stringify(object, null, 2)).join("\n"),
    "nulls": formatDocuments(
      envoy,
      buildProxy("a", { annotations: null, creationTimestamp: null }),
      buildProxy("b", { labels: { a: null } }),
    ),
    "an object twice": formatDocuments(...objects, buildProxy("a")),
  };
  for (const [name, content] of Object.entries(forms)) assert.deepEqual(await runRender(content), clean, name);
});

test("directories are read recursively, skipping other files and symlink cycles", async () => {
  await using directory = createTempDir();
  writeFiles(directory.path, {
    "envoy.yml": formatDocuments(envoy),
    "apps/a.json": JSON.stringify(buildProxy("a", { namespace: undefined })),
    "apps/values.yaml": "replicas: 2\n",
    "apps/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n",
    "apps/README.md": "a: b: c",
    "notes/README.md": "",
    ".git/b.yaml": formatDocuments(buildProxy("hidden")),
  });
  Deno.symlinkSync("..", join(directory.path, "apps/up"));
  Deno.symlinkSync("nowhere", join(directory.path, "apps/dangling"));
  const { code, objects, stderr } = await runRender(
    "",
    ["-n", "web", "-f", "notes", "apps", "envoy.yml"],
    directory.path,
  );
  assert.equal(code, 0, stderr);
  assert.deepEqual(objects.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`), ["web/a"]);
  assert.match(stderr, /note: apps\/values.yaml:1: Ignored/);
});

test("a missing dependency is reported once, and the exit code is 0", async () => {
  const sources = readExample("ingress-merge").filter(({ kind }) => kind === "Ingress");
  const { code, stderr } = await runRender(formatDocuments(buildProxy("a"), buildProxy("b"), ...sources));
  assert.equal(code, 0);
  assert.match(stderr, /missing: .*HTTPProxy shop\/a and 1 more: Envoy's Service projectcontour\/envoy does not exist/);
  assert.match(stderr, /missing: .*"public", but there is no such ConfigMap/);
});

test("invalid input exits 1 with the file, the object and the field, and the other objects are still rendered", async () => {
  await using directory = createTempDir();
  const buildApplication = (name: string, spec: Json) => (
    { apiVersion: "skiperator.kartverket.no/v1alpha1", kind: "Application", metadata: { name }, spec }
  );
  const tls = { spec: { virtualhost: { fqdn: "k.example.com", tls: { secretName: "k" } } } };
  const annotations = { "kubernetes.io/tls-acme": "true", "cert-manager.io/revision-history-limit": "many" };
  const cases: [Json, RegExp][] = [
    [
      buildProxy("a", { annotations: { "kubernetes.io/tls-acme": true } }),
      /shop\/a: .*tls-acme is true, but must be a string/,
    ],
    [{ ...buildProxy("b"), spec: { virtualhost: { fqdn: 7 } } }, /shop\/b: spec.virtualhost.fqdn is 7/],
    [{ ...buildProxy("C"), spec: {} }, /shop\/C: metadata.name is "C"/],
    [{ ...buildProxy("d"), apiVersion: "projectcontour.io/v2" }, /must be "HTTPProxy" of "projectcontour.io\/v1"/],
    [{ ...buildProxy("e", { annotations }), ...tls }, /shop\/e: .*revision-history-limit.*"many"/],
    [buildApplication("f", { port: 80 }), /default\/f: spec.image is required/],
    [buildApplication("g", { image: "g", port: 80, priority: "top" }), /default\/g: spec.priority is "top"/],
    [buildApplication("h", { image: "h", port: 80, ingreses: [] }), /default\/h: .*ingreses/],
    [
      { ...buildProxy("i"), spec: { virtualhost: { fqdn: "https://i.example.com" } } },
      /shop\/i: .*must be a host name/,
    ],
    [
      { ...buildProxy("j"), spec: { virtualHost: {} } },
      /shop\/j: spec.virtualHost is not a known field. Write virtualhost/,
    ],
    [
      { apiVersion: "cert-manager.io/v1", kind: "Certificate", metadata: { name: "k" }, spec: { usages: 5 } },
      /default\/k: spec.usages is 5, but must be a list/,
    ],
    [{ kind: "Service" }, /must be a map with apiVersion and kind/],
  ];
  writeFiles(directory.path, { "good.yaml": formatDocuments(envoy, buildProxy("good")) });
  writeFiles(
    directory.path,
    Object.fromEntries(cases.map(([object], i) => [`${i}.yaml`, `# note\n${formatDocuments(object)}`])),
  );
  const { code, objects, stderr } = await runRender("", ["-f", "."], directory.path);
  assert.equal(code, 1);
  cases.forEach(([, pattern], i) => assert.match(stderr, new RegExp(`invalid: ${i}.yaml:2: .*${pattern.source}`)));
  assert(listTitles(objects).includes("DNSEndpoint good"));
});

test("input that cannot be read exits 2 with the cause, and prints no object", async () => {
  await using empty = createTempDir();
  const cases: [string | Uint8Array, string[], RegExp][] = [
    ["a: [", ["-f", "-"], /standard input: .* at line \d/],
    [new Uint8Array([0x61, 0xe9, 0x61]), ["-f", "-"], /not UTF-8/],
    ["#".repeat(2 ** 26 + 1), ["-f", "-"], /larger than 64 MiB/],
    ["", ["-f", "no-such.yaml"], /Cannot read no-such.yaml: No such file/],
    ["", ["-f", empty.path], /contains no .yaml/],
    ["", [], /Specify the input/],
  ];
  for (const [stdin, args, pattern] of cases) {
    const { code, stdout, stderr } = await runRender(stdin, args);
    assert.deepEqual([code, stdout], [2, ""]);
    assert.match(stderr, pattern);
  }
});

test("a controller that lacks a setting is skipped with a note, unless it is the only one", async () => {
  const all = await runPortico(["render", "-f", getProjectPath("examples/ingress-merge")]);
  assert.equal(all.code, 0);
  assert.match(all.stderr, /Skipped. The httpproxy controller needs --service-name/);
  assert.equal((await runPortico(["render", "-f", "-", "--controllers=httpproxy"])).code, 2);
});

test("no credential is printed, whether it is valid or not", async () => {
  const [provider] = readExample("global-dns").filter(({ kind }) => kind === "GlobalDnsProvider");
  const buildProvider = (name: string, route53ProviderConfig: Json) => (
    {
      ...provider,
      metadata: { ...provider.metadata, name },
      spec: { rootDomain: `${name}.org`, route53ProviderConfig },
    }
  );
  const buildSecret = (name: string, body: Json) => (
    { apiVersion: "v1", kind: "Secret", metadata: { name, namespace: "cattle-global-data" }, ...body }
  );
  const { stdout, stderr, objects } = await runRender(formatDocuments(
    buildProvider("inline", { accessKey: "id", secretKey: "hunter2" }),
    buildProvider("list", { accessKey: "id", secretKey: ["hunter2"] }),
    buildProvider("flat", "id:hunter2"),
    buildSecret("plain", { data: { key: "hunter2!" } }),
    buildSecret("nested", { stringData: { key: { password: "hunter2" } } }),
    buildSecret("text", { data: "hunter2" }),
  ));
  assert.equal(objects.find(({ kind }) => kind === "Secret").data.AWS_SECRET_ACCESS_KEY, "(masked)");
  assert.match(stderr, /plain: data.key is \(masked\), which is not base64/);
  assert.doesNotMatch(stdout + stderr, new RegExp(`hunter2|${btoa("hunter2").slice(0, 8)}`));
});

test("control characters never reach the terminal, and keys such as constructor stay data", async () => {
  const value = "\x1b[2J\x9b\u202e\r";
  const input = formatDocuments(
    envoy,
    buildProxy("a", { annotations: { note: value, constructor: "x" } }),
    buildProxy(value),
  );
  for (const form of ["yaml", "json"]) {
    const { stdout, stderr, objects } = await runRender(input, [
      "-f",
      "-",
      "-o",
      form,
      "--propagated-annotations=note,constructor",
    ]);
    assert.match(stdout + stderr, /^[\n -~]*$/);
    const { annotations } = (objects[0].items ?? objects)[0].metadata;
    assert.deepEqual([annotations.note, annotations.constructor], [value, "x"]);
  }
});

test("a closed pipe causes no error", async () => {
  const stdin = formatDocuments(envoy, ...Array.from({ length: 600 }, (_, i) => buildProxy(`p${i}`)));
  const script = '{ "$@"; echo "exit $?" >&2; } | head -1';
  const result = await runProcess(["sh", "-c", script, "sh", ...SOURCE_COMMAND, "render", "-f", "-", ...FLAGS], {
    stdin,
  });
  assert.deepEqual(result, { code: 0, stdout: "---\n", stderr: "exit 0\n" });
});
