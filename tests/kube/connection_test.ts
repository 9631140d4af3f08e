/** Tests each connection method of kubectl against a real API server. */
import assert from "../support/assert.ts";
import { Buffer } from "node:buffer";
import net from "node:net";
import { Client } from "../../lib/kube/client.ts";
import { connect } from "../../lib/kube/connect.ts";
import { findConnection, type FindConnectionOptions } from "../../lib/kube/kubeconfig.ts";
import { ConfigMap } from "../../lib/kube/kinds.ts";
import { Transport } from "../../lib/kube/transport.ts";
import { createRef, findFreePort, type Json, runPortico, test, useCluster } from "../support/mod.ts";

const cluster = useCluster();
let fileCount = 0;

function writeKubeconfig(user: Json, clusterFields: Json = {}, edit = (text: string) => text): string {
  const config = {
    "current-context": "c",
    clusters: [{
      name: "c",
      cluster: { server: cluster.server, "certificate-authority-data": btoa(cluster.authority.cert), ...clusterFields },
    }],
    users: [{ name: "u", user }],
    contexts: [{ name: "c", context: { cluster: "c", user: "u" } }],
  };
  return cluster.writeFile(`config-${++fileCount}`, edit(JSON.stringify(config, null, 1)));
}

async function openSession(options: FindConnectionOptions | string) {
  const { client } = await connect(findConnection(typeof options === "string" ? { kubeconfig: options } : options));
  const body = { type: "application/json", text: "{}" };
  const getUsername = async () => {
    const review: Json = await client.request({
      method: "POST",
      path: "/apis/authentication.k8s.io/v1/selfsubjectreviews",
      body,
    });
    return review.status.userInfo.username;
  };
  return { client, getUsername, [Symbol.asyncDispose]: () => client.transport.close() };
}

async function authenticate(options: FindConnectionOptions | string): Promise<string> {
  await using session = await openSession(options);
  return await session.getUsername();
}

async function createServiceAccountToken(name: string): Promise<string> {
  await cluster.apply(createRef("ServiceAccount", "default", name));
  return cluster.createToken(`system:serviceaccount:default:${name}`);
}

/**
 * Starts a proxy that forwards only to the API server. `handshake` implements the proxy protocol, and then calls
 * `connectUpstream`.
 */
function startProxy(handshake: (socket: net.Socket, connectUpstream: () => void) => void) {
  const port = findFreePort();
  const sockets: net.Socket[] = [];
  const server = net.createServer((socket) =>
    handshake(socket, () => {
      const upstream = net.connect(Number(new URL(cluster.server).port), "127.0.0.1");
      sockets.push(...[socket, upstream].map((end) => end.on("error", () => {})));
      socket.pipe(upstream).pipe(socket);
    })
  ).listen(port, "127.0.0.1");
  return {
    port,
    sockets,
    [Symbol.dispose]: () => void (server.close(), sockets.forEach((socket) => socket.destroy())),
  };
}

test("a client certificate, from files beside a kubeconfig that was saved with a BOM and CRLF", async () => {
  const { cert, key } = await cluster.authority.issueClientCertificate("carol");
  for (const [name, text] of Object.entries({ "c.crt": cert, "c.key": key, "own-ca.crt": cluster.authority.cert })) {
    cluster.writeFile(name, text);
  }
  const clusterFields = { "certificate-authority-data": undefined, "certificate-authority": "own-ca.crt" };
  const path = writeKubeconfig(
    { "client-certificate": "c.crt", "client-key": "c.key" },
    clusterFields,
    (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`,
  );
  assert.equal(await authenticate(path), "carol");
});

test("a token, and impersonation", async () => {
  assert.equal(await authenticate(writeKubeconfig({ token: await cluster.createToken() })), "admin");
  assert.equal(await authenticate(writeKubeconfig({ token: await cluster.createToken(), as: "dave" })), "dave");
});

test("a token file is read again when its token is rejected", async () => {
  cluster.writeFile("rotating", "expired\n");
  const path = writeKubeconfig({ tokenFile: "rotating" });
  await assert.rejects(authenticate(path), /rejects the credentials of "u"/);
  const connection = findConnection({ kubeconfig: path });
  const client = new Client(new Transport(connection));
  const sendRequest = () => client.request({ method: "GET", path: "/api" });
  await assert.rejects(sendRequest(), { code: 401 });
  cluster.writeFile("rotating", `${await createServiceAccountToken("second")}\r\n`);
  assert(await sendRequest());
  await client.transport.close();
});

test("in a pod, the service account is used", async () => {
  const directory = cluster.writeFile("token", await createServiceAccountToken("pod")).replace(/token$/, "");
  cluster.writeFile("ca.crt", cluster.authority.cert);
  cluster.writeFile("namespace", "home\n");
  const env: Json = {
    HOME: directory,
    KUBERNETES_SERVICE_HOST: "127.0.0.1",
    KUBERNETES_SERVICE_PORT: new URL(cluster.server).port,
  };
  const options = { env: (name: string) => env[name], serviceAccountDirectory: directory };
  assert.equal(findConnection(options).namespace, "home");
  assert.equal(await authenticate(options), "system:serviceaccount:default:pod");
});

test("an exec plugin receives the cluster information, may return a certificate, and is run again after a 401", async () => {
  const { cert, key } = await cluster.authority.issueClientCertificate("erin");
  const formatCredential = (status: Json) => JSON.stringify({ kind: "ExecCredential", status });
  const first = cluster.writeFile("first.json", formatCredential({ token: "revoked" }));
  const second = cluster.writeFile(
    "second.json",
    formatCredential({ clientCertificateData: cert, clientKeyData: key }),
  );
  const script = `printf %s "$KUBERNETES_EXEC_INFO" > "$FIRST.info"; cat "$FIRST"; cp "$0" "$FIRST"`;
  const exec = {
    apiVersion: "client.authentication.k8s.io/v1",
    command: "sh",
    args: ["-c", script, second],
    env: [{ name: "FIRST", value: first }],
    provideClusterInfo: true,
  };
  assert.equal(await authenticate(writeKubeconfig({ exec })), "erin");
  const info = JSON.parse(Deno.readTextFileSync(`${first}.info`));
  assert.deepEqual([info.apiVersion, info.spec.cluster.server], [exec.apiVersion, cluster.server]);
});

test("the server's certificate is checked against the authority and tls-server-name, unless verification is disabled", async () => {
  const user = { token: await cluster.createToken() };
  const untrusted = { "certificate-authority-data": undefined };
  assert.equal(await authenticate(writeKubeconfig(user, { "tls-server-name": "kubernetes.default.svc" })), "admin");
  await assert.rejects(
    authenticate(writeKubeconfig(user, { "tls-server-name": "other.example.com" })),
    /Check certificate-authority/,
  );
  await assert.rejects(authenticate(writeKubeconfig(user, untrusted)), /Check certificate-authority/);
  assert.equal(await authenticate(writeKubeconfig(user, { ...untrusted, "insecure-skip-tls-verify": true })), "admin");
});

test("an exec plugin that reads its input finds it closed", async () => {
  const credential = JSON.stringify({ kind: "ExecCredential", status: { token: await cluster.createToken() } });
  assert.equal(
    await authenticate(writeKubeconfig({ exec: { command: "sh", args: ["-c", 'cat; echo "$0"', credential] } })),
    "admin",
  );
});

test("a server's own certificate in place of the CA certificate is reported as the cause", async () => {
  const own = { "certificate-authority-data": undefined, "certificate-authority": "server.crt" };
  await assert.rejects(
    authenticate(writeKubeconfig({}, own)),
    /a server's own certificate.*issuer, "CN=Portico test authority"/,
  );
});

test("a kubeconfig and a token file in UTF-16 are read", async () => {
  const path = writeKubeconfig({ tokenFile: "wide-token" });
  for (const file of [path, cluster.writeFile("wide-token", `${await cluster.createToken()}\r\n`)]) {
    Deno.writeFileSync(file, Buffer.from(`\ufeff${Deno.readTextFileSync(file)}`, "utf16le"));
  }
  assert.equal(await authenticate(path), "admin");
});

test("a user is impersonated with its uid and extra fields", async () => {
  const extra = { "example.com/scopes": ["view"] };
  await using session = await openSession(
    writeKubeconfig({ token: await cluster.createToken(), as: "heidi", "as-uid": "7", "as-user-extra": extra }),
  );
  const { status: { userInfo } }: Json = await session.client.request({
    method: "POST",
    path: "/apis/authentication.k8s.io/v1/selfsubjectreviews",
    body: { type: "application/json", text: "{}" },
  });
  assert.deepEqual([userInfo.uid, userInfo.extra], ["7", extra]);
});

test("a credential in place of a path, a command or an address is never quoted", async () => {
  const content = Deno.readTextFileSync(writeKubeconfig({ token: "hunter2" }));
  const closed = `127.0.0.1:${findFreePort()}`;
  const cases: [FindConnectionOptions | string, RegExp][] = [
    ...[content, content.replaceAll("\n", ""), btoa(content), "users: - user: token: hunter2"].flatMap((
      text,
    ): typeof cases => [
      [
        { env: (name) => name === "KUBECONFIG" ? text : undefined },
        /KUBECONFIG: it appears to contain a kubeconfig's content/,
      ],
      [text, /--kubeconfig: it appears to contain a kubeconfig's content/],
    ]),
    [writeKubeconfig({ tokenFile: "hunter2" }), /tokenFile names: there is no such file/],
    [writeKubeconfig({ "client-key": "-----BEGIN PRIVATE KEY-----\nhunter2" }), /client-key names/],
    [writeKubeconfig({ exec: { command: "no-such-plugin --password hunter2" } }), /from "no-such-plugin \.\.\."/],
    [writeKubeconfig({}, { server: `https://me:hunter2@${closed}/?token=hunter2` }), /Cannot reach the cluster/],
    ...["http", "socks5"].map((
      scheme,
    ): typeof cases[0] => [writeKubeconfig({}, { "proxy-url": `${scheme}://me:hunter2@${closed}` }), /Cannot reach/]),
    ...["socks6://me:hunter2", "http://me:hunter2%", "me:hunter2"].map((
      start,
    ): typeof cases[0] => [writeKubeconfig({}, { "proxy-url": `${start}@${closed}` }), /Cannot use the proxy/]),
  ];
  for (const [options, expected] of cases) {
    await assert.rejects(authenticate(options), (error: Error) => {
      assert.match(String(error), expected);
      assert.equal(error.name, "ConfigError");
      assert.doesNotMatch(error.stack!, new RegExp(`hunter2|${btoa(content).slice(0, 20)}`));
      return true;
    });
  }
});

test("a user is impersonated with its groups", async () => {
  const user = { token: await cluster.createToken(), as: "grace", "as-groups": ["readers", "system:masters"] };
  await using session = await openSession(writeKubeconfig(user));
  assert.equal(await session.getUsername(), "grace");
  assert(await session.client.listPage(ConfigMap, {}));
});

test("HTTP and SOCKS proxies carry the connection", async () => {
  using http = startProxy((socket, connectUpstream) =>
    socket.once("data", () => (socket.write("HTTP/1.1 200 OK\r\n\r\n"), connectUpstream()))
  );
  using socks = startProxy((socket, connectUpstream) =>
    socket.once("data", () => {
      socket.write(Uint8Array.of(5, 0));
      socket.once("data", () => (socket.write(Uint8Array.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0)), connectUpstream()));
    })
  );
  const { cert, key } = await cluster.authority.issueClientCertificate("frank");
  const user = { "client-certificate-data": btoa(cert), "client-key-data": btoa(key) };
  for (const [scheme, proxy] of [["http", http], ["socks5", socks]] as const) {
    await using session = await openSession(
      writeKubeconfig(user, { "proxy-url": `${scheme}://127.0.0.1:${proxy.port}` }),
    );
    for (let i = 0; i < 5; i++) assert.equal(await session.getUsername(), "frank");
    assert(proxy.sockets.length > 0 && proxy.sockets.length <= 4, `${proxy.sockets.length / 2} connections`);
  }
});

test("the first of several kubeconfigs takes precedence, and missing ones are skipped", async () => {
  const paths = [
    "/no/such/file",
    writeKubeconfig({ token: await cluster.createToken() }),
    writeKubeconfig({ token: "wrong" }),
  ];
  assert.equal(await authenticate({ env: (name) => name === "KUBECONFIG" ? paths.join(":") : undefined }), "admin");
});

test("a delete is rejected if the object has changed, and leaves its connection usable", async () => {
  await using session = await openSession(writeKubeconfig({ token: await cluster.createToken() }));
  const old = await cluster.create(createRef("ConfigMap", "default", "doomed"));
  const current = await cluster.patch(old, { data: { a: "1" } });
  await assert.rejects(session.client.delete(ConfigMap, old), { code: 409 });
  await session.client.delete(ConfigMap, current);
  assert.equal(await session.client.get(ConfigMap, current.metadata), undefined);
});

test("each connection failure prints one line with a remediation, and quotes no credential", async () => {
  const cases: [string, RegExp][] = [
    ["/no/such/file", /Cannot find a cluster.*--kubeconfig/],
    [cluster.writeFile("broken", "users:\n- token: hunter2\n  bad: [\n"), /Cannot read kubeconfig .* at line \d/],
    [writeKubeconfig({ token: "hunter2" }), /rejects the credentials of "u"\. Renew/],
    [writeKubeconfig({ token: "hunter2\nmore" }), /line break/],
    [
      writeKubeconfig({ "client-certificate-data": btoa("x"), "client-key-data": btoa("hunter2") }),
      /Check .*client certificate|rejects the credentials/,
    ],
    [
      writeKubeconfig({}, { server: `https://127.0.0.1:${findFreePort()}` }),
      /Cannot reach the cluster at https:.*Check that/,
    ],
    [
      writeKubeconfig({ exec: { command: "no-such-plugin", installHint: "Install it" } }),
      /Cannot get credentials from "no-such-plugin".*Install it/,
    ],
    [writeKubeconfig({ token: 12345 }), /token must be a string/],
    [writeKubeconfig({ exec: { command: 5 } }), /exec\.command must be a string/],
    [writeKubeconfig({ exec: { command: "echo", env: { A: "hunter2" } } }), /must be lists/],
    [writeKubeconfig({}, { server: "htps://me:hunter2@127.0.0.1" }), /not an HTTP URL/],
    [writeKubeconfig({ exec: { command: "echo", args: ["hunter2"] } }), /printed no ExecCredential/],
  ];
  for (const [KUBECONFIG, expected] of cases) {
    const { code, stderr } = await runPortico(["--controllers=httpproxy", "--service-name=a/b"], {
      env: { KUBECONFIG },
    });
    assert.match(stderr, expected);
    assert.deepEqual([code, stderr.trim().split("\n").length, stderr.includes("hunter2")], [1, 1, false], stderr);
  }
});

test("a write is not sent if leadership ends while its connection is being established", async () => {
  const transport = new Transport(findConnection({ kubeconfig: await cluster.writeKubeconfig() }));
  const client = new Client(transport);
  const object = (name: string) => ({ apiVersion: "v1", ...createRef("ConfigMap", "default", name) });
  let checkCount = 0;
  const guard = () => assert.equal(checkCount++, 0, "Leadership has ended");
  await assert.rejects(client.create(ConfigMap, object("late"), { assertLeader: guard }), /Leadership has ended/);
  await client.create(ConfigMap, object("timely"));
  await transport.close();
  assert.equal(await cluster.get(object("late")), undefined);
});
