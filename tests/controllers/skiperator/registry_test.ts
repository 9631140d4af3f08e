/** Tests digest lookups. The test starts every server itself, on loopback. Other addresses are only classified. */
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { createPrivateKey, sign } from "node:crypto";
import http from "node:http";
import net from "node:net";
import * as fc from "fast-check";
import { fetchDigest, type LookupOptions } from "../../../controllers/skiperator/oci/client.ts";
import { isForbiddenAddress, resolvePermittedAddresses } from "../../../controllers/skiperator/oci/address_policy.ts";
import { findCredentials } from "../../../controllers/skiperator/oci/pull_secrets.ts";
import { parseImageReference } from "../../../controllers/skiperator/oci/reference.ts";
import { CertificateAuthority } from "../../support/authority.ts";
import { createTempDir, getProjectPath, type Json, runProcess, test } from "../../support/mod.ts";
import { computeDigest, FakeRegistry, hasRealRegistry, RealRegistry } from "../../support/registry.ts";

function lookUpDigest(
  { url }: { url: string },
  image: string,
  credentials: string[] = [],
  overrides: Partial<LookupOptions> = {},
) {
  return fetchDigest(parseImageReference(`registry.test/${image}`), {
    mirrors: [{ registry: "registry.test", url }],
    loadCredentials: () => Promise.resolve(credentials.map((credential) => btoa(credential))),
    signal: new AbortController().signal,
    resolve: () => Promise.resolve(["127.0.0.1"]),
    ...overrides,
  });
}

const isSkipped = !hasRealRegistry() && !Deno.env.get("CI");

test(
  `a real registry resolves images and indexes, anonymously and with a token${
    isSkipped ? " (docker-registry is not on PATH)" : ""
  }`,
  async () => {
    await using registry = new RealRegistry();
    await registry.start();
    const image = await registry.pushImage("team/web", "latest");
    const index = await registry.pushIndex("team/web", "multi", ["amd64", "arm64"]);
    assert.equal(await lookUpDigest(registry, "team/web"), image.digest);
    assert.equal(await lookUpDigest(registry, "team/web:multi"), index.digest);
    await assert.rejects(lookUpDigest(registry, "team/web:absent"), /responded with status 404/);

    const authority = await CertificateAuthority.create();
    const signer = await authority.issueServerCertificate();
    await using tokens = new FakeRegistry();
    tokens.intercept = ({ url, headers }) => {
      if (headers.get("authorization") !== `Basic ${btoa("robot:right")}`) return new Response(null, { status: 401 });
      const query = new URL(url).searchParams;
      const [type, name, actions] = query.get("scope")!.split(":");
      const now = Math.floor(Date.now() / 1000);
      const signed = [
        { typ: "JWT", alg: "ES256", x5c: [signer.cert.replace(/-----.*-----|\s/g, "")] },
        {
          iss: "test",
          aud: query.get("service"),
          nbf: now,
          exp: now + 600,
          access: [{ type, name, actions: [actions] }],
        },
      ].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
      const signature = sign("sha256", Buffer.from(signed), {
        key: createPrivateKey(signer.key),
        dsaEncoding: "ieee-p1363",
      });
      return Response.json({ access_token: `${signed}.${signature.toString("base64url")}` });
    };
    const rootcertbundle = registry.writeFile("root.pem", authority.cert);
    await registry.start({ token: { realm: `${tokens.url}/token`, service: "real", issuer: "test", rootcertbundle } });
    const mirrors = [{ registry: "registry.test", url: registry.url }, { registry: "tokens.test", url: tokens.url }];
    assert.equal(
      await lookUpDigest(registry, "team/web:multi", ["robot:wrong", "robot:right"], { mirrors }),
      index.digest,
    );
    await assert.rejects(
      lookUpDigest(registry, "team/web:multi", ["robot:wrong"], { mirrors }),
      /responded with status 401/,
    );
  },
  { ignore: isSkipped },
);

test("a token is fetched anonymously if there is no credential", async () => {
  await using registry = new FakeRegistry();
  registry.bearer = {};
  const digest = registry.push("web:1");
  assert.equal(await lookUpDigest(registry, "web:1"), digest);
});

test("the credential is sent in response to a Basic challenge", async () => {
  await using registry = new FakeRegistry();
  const digest = registry.push("web:1");
  registry.intercept = ({ headers }) =>
    headers.get("authorization") === `Basic ${btoa("a:b")}`
      ? undefined
      : new Response(null, { status: 401, headers: { "www-authenticate": 'Basic realm="x"' } });
  assert.equal(await lookUpDigest(registry, "web:1", ["a:b"]), digest);
});

test("without a digest header the manifest is hashed, and any other body is rejected", async () => {
  await using registry = new FakeRegistry();
  const manifest = '{"schemaVersion": 2}';
  registry.intercept = ({ method }) => new Response(manifest, { status: method === "HEAD" ? 405 : 200 });
  assert.equal(await lookUpDigest(registry, "web:1"), computeDigest(manifest));
  registry.intercept = () => new Response("<html>", { headers: { "docker-content-digest": "sha256:short" } });
  await assert.rejects(lookUpDigest(registry, "web:1"), /no image manifest/);
});

test("a lookup is limited in size, redirects and time", async () => {
  await using registry = new FakeRegistry();
  registry.intercept = () => new Response(new Uint8Array(5 * 1024 * 1024));
  await assert.rejects(lookUpDigest(registry, "web:1"), /more than \d+ bytes/);
  registry.intercept = ({ url }) => Response.redirect(url);
  await assert.rejects(lookUpDigest(registry, "web:1"), /redirects more than/);
  const timeout = new AbortController();
  registry.intercept = () => void timeout.abort();
  await assert.rejects(lookUpDigest(registry, "web:1", [], { signal: timeout.signal }), /timed out/);
});

test("loopback is rejected as a tenant's registry, as a redirect and as a token server", async () => {
  await using mirror = new FakeRegistry();
  await using inner = new FakeRegistry();
  const { port } = new URL(inner.url);
  for (const host of ["127.0.0.1", "localhost", "inner.test", "0x7f.1"]) {
    const direct = fetchDigest(parseImageReference(`${host}:${port}/web:1`), {
      mirrors: [],
      loadCredentials: () => Promise.resolve([]),
      signal: new AbortController().signal,
      resolve: () => Promise.resolve(["127.0.0.1"]),
    });
    await assert.rejects(direct, /resolves to .*, which is allowed only for a --registry-mirror/);
  }
  mirror.bearer = { realm: `${inner.url}/token` };
  await assert.rejects(
    lookUpDigest(mirror, "web:1", ["a:b"]),
    /resolves to .*, which is allowed only for a --registry-mirror/,
  );
  mirror.intercept = () => Response.redirect(`${inner.url}/v2/web/manifests/1`);
  await assert.rejects(lookUpDigest(mirror, "web:1"), /resolves to .*, which is allowed only for a --registry-mirror/);
  assert.deepEqual(inner.requests, []);
});

test("credentials do not follow a redirect to another origin", async () => {
  await using first = new FakeRegistry();
  await using second = new FakeRegistry();
  const digest = second.push("web:1");
  first.intercept = ({ headers }) =>
    headers.has("authorization")
      ? Response.redirect(`${second.url}/v2/web/manifests/1`)
      : new Response(null, { status: 401 });
  const mirrors = [{ registry: "registry.test", url: first.url }, { registry: "other.test", url: second.url }];
  assert.equal(await lookUpDigest(first, "web:1", ["a:b"], { mirrors }), digest);
  assert.deepEqual(second.requests.map(({ authorization }) => authorization), [null]);
});

test("TLS is verified, directly and through HTTPS_PROXY, and NO_PROXY is honoured", async () => {
  const [trusted, untrusted] = await Promise.all([CertificateAuthority.create(), CertificateAuthority.create()]);
  const digest = computeDigest("web");
  const startServer = async (authority: CertificateAuthority) =>
    Deno.serve(
      {
        hostname: "127.0.0.1",
        port: 0,
        onListen() {},
        ...await authority.issueServerCertificate(["127.0.0.1", "registry.test"]),
      },
      () => new Response(null, { headers: { "docker-content-digest": digest } }),
    );
  await using registry = await startServer(trusted);
  await using untrustedRegistry = await startServer(untrusted);

  // This proxy connects every CONNECT request to the test's registry, regardless of the requested host.
  const connectTargets: string[] = [];
  await using proxy = http.createServer().on("connect", ({ url }, socket) => {
    connectTargets.push(url!);
    const upstream = net.connect(registry.addr.port, "127.0.0.1");
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(upstream).pipe(socket);
    for (const end of [socket, upstream]) {
      end.on("error", () => {}).on("close", () => (socket.destroy(), upstream.destroy()));
    }
  });
  await new Promise<void>((resolve) => proxy.listen(0, "127.0.0.1", resolve));

  // `NODE_EXTRA_CA_CERTS` is read at startup, so the lookups run in a subprocess.
  await using directory = createTempDir();
  Deno.writeTextFileSync(`${directory.path}/ca.pem`, trusted.cert);
  const mirrors = Object.entries({ "mirrored.test": registry, "impostor.test": untrustedRegistry })
    .map(([name, { addr }]) => ({ registry: name, url: `https://127.0.0.1:${addr.port}` }));
  const expected = {
    "mirrored.test": new RegExp(digest),
    "impostor.test": /certificate|issuer/i,
    "registry.test": new RegExp(digest),
    "misnamed.test": /not valid for|does not match/i,
    "exempt.test": /has no address here/,
  };
  const script = `import { fetchDigest } from ${JSON.stringify(getProjectPath("controllers/skiperator/oci/client.ts"))};
    const resolve = () => Promise.reject(new Error("It has no address here"));
    for (const registry of ${JSON.stringify(Object.keys(expected))}) {
      const lookup = { mirrors: ${JSON.stringify(mirrors)}, resolve, signal: new AbortController().signal };
      console.log(await fetchDigest({ registry, repository: "web", tag: "1" }, lookup).catch(String));
    }`;
  const { stdout, stderr } = await runProcess([
    Deno.execPath(),
    "eval",
    `--config=${getProjectPath("deno.json")}`,
    script,
  ], {
    env: {
      NODE_EXTRA_CA_CERTS: `${directory.path}/ca.pem`,
      HTTPS_PROXY: `127.0.0.1:${(proxy.address() as net.AddressInfo).port}`,
      NO_PROXY: "exempt.test",
    },
  });
  const outputLines = stdout.split("\n");
  Object.values(expected).forEach((pattern, index) => assert.match(outputLines[index] ?? "", pattern, stdout + stderr));
  assert.deepEqual(connectTargets, ["registry.test:443", "misnamed.test:443"]);
});

Deno.test("loopback, link-local and metadata addresses are classified as forbidden in every notation", async () => {
  const forbidden = "127.8.0.1 ::1 0.0.0.0 :: 169.254.0.7 fe80::1 ::ffff:169.254.0.7 64:ff9b::7f00:1 fd00:ec2::254";
  assert.deepEqual(forbidden.split(" ").filter((address) => !isForbiddenAddress(address)), []);
  assert.deepEqual(["10.0.0.1", "203.0.113.9", "2001:db8::1"].filter(isForbiddenAddress), []);
  await assert.rejects(resolvePermittedAddresses("mixed.test", () => Promise.resolve(["203.0.113.9", "::1"])), /::1/);
});

Deno.test("a reference gets Docker's defaults, and cannot alter the URL path", async () => {
  assert.deepEqual(parseImageReference("nginx"), { registry: "docker.io", repository: "library/nginx", tag: "latest" });
  assert.deepEqual(parseImageReference("team/web:1"), { registry: "docker.io", repository: "team/web", tag: "1" });
  assert.deepEqual(parseImageReference("R.test:5000/a/b"), {
    registry: "r.test:5000",
    repository: "a/b",
    tag: "latest",
  });
  const fragment = fc.constantFrom("a", "b.test", "/", "..", ":", "1", "?", "#", "%2e", "\\", " ", "-");
  await fc.assert(
    fc.property(fc.array(fragment, { maxLength: 7 }), (fragments) => {
      let path: string;
      try {
        const { repository, tag } = parseImageReference(fragments.join(""));
        path = `/v2/${repository}/manifests/${tag}`;
      } catch (error) {
        return assert.match(String(error), /is not an image reference/);
      }
      assert.equal(new URL(path, "https://registry.test").pathname, path);
    }),
    { seed: 1, numRuns: 2000 },
  );
});

Deno.test("a credential is selected only for the registry that its key names", () => {
  const isCredentialSelected = (key: string, image: string, file = ".dockerconfigjson") => {
    const auths = { [key]: { username: "a", password: "b" } };
    const json = `\ufeff${JSON.stringify(file === ".dockercfg" ? auths : { auths })}`;
    const secrets: Json[] = [
      { data: { [file]: btoa("{broken") } },
      { data: { [file]: Buffer.from(json).toString("base64") } },
    ];
    return findCredentials(parseImageReference(image), secrets).includes(btoa("a:b"));
  };
  assert(isCredentialSelected("https://index.docker.io/v1/", "nginx"));
  assert(isCredentialSelected("GHCR.io", "ghcr.io/a/b", ".dockercfg"));
  assert(isCredentialSelected("*.example.com:5000/team", "r.example.com:5000/team/web"));
  assert(!isCredentialSelected("ghcr.io", "ghcr.io.example.com/a"));
  assert(!isCredentialSelected("ghcr.io", "ghcr.io:5000/a"));
  assert(!isCredentialSelected("ghcr.io/team", "ghcr.io/other/web"));
  assert(!isCredentialSelected("*.example.com", "a.b.example.com/web"));
});
