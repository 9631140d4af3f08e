/** The demo's last step: runs `curl` through a real Traefik, with fakes for the node, cert-manager and external-dns. */
import assert from "../../tests/support/assert.ts";
import { type Cluster, createRef, findFreePort, runProcess, waitUntil } from "../../tests/support/mod.ts";
import { startFakeNode } from "../../tests/support/dependencies/node.ts";
import { startFakeDns, startFakeIssuer } from "../../tests/support/dependencies/fakes.ts";
import { findTraefikProgram, startTraefik } from "../../tests/support/dependencies/traefik.ts";

const [NAMESPACE, HOST, ADDRESS] = ["bookshop", "books.example.com", "127.0.0.1"];

export interface DemoRequest {
  readonly command: string;
  readonly response: string;
}

/** Resolves to the command and its response, or to `undefined` if Traefik cannot be installed. */
export async function requestThroughRouter(
  cluster: Cluster,
  cleanup: AsyncDisposableStack,
): Promise<DemoRequest | undefined> {
  if (!await findTraefikProgram()) return undefined;
  const ports = { http: findFreePort(), https: findFreePort() };
  cleanup.use(await startTraefik(cluster, "ingress", ADDRESS, ports));
  cleanup.use(startFakeNode(cluster, NAMESPACE));
  const { root } = cleanup.use(startFakeIssuer(cluster, NAMESPACE));
  const dns = cleanup.use(startFakeDns(cluster, NAMESPACE));
  await cluster.waitFor(
    createRef("Application", NAMESPACE, "storefront"),
    ({ status }) => status.conditions[0].status === "True",
  );
  const address = await waitUntil(async () => (await dns.resolve(HOST))[0]);
  const tlsFlags = ["--cacert", cluster.writeFile("root.crt", root), "--noproxy", HOST];
  const command = [
    "curl",
    "-fsS",
    ...tlsFlags,
    "--resolve",
    `${HOST}:${ports.https}:${address}`,
    `https://${HOST}:${ports.https}/hello`,
  ];
  return await waitUntil(async () => {
    const { code, stdout, stderr } = await runProcess(command);
    assert.deepEqual([code, stdout], [0, "storefront /hello\n"], stderr);
    return { command: command.join(" "), response: stdout.trim() };
  });
}
