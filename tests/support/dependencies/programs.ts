/**
 * Runs the real cert-manager with Pebble, external-dns with BIND, and Contour, all on loopback. `TEST_NEIGHBOURS` must
 * name a directory with `cert-manager`, `pebble`, `external-dns`, `named` and `contour`.
 */
import { Resolver } from "node:dns/promises";
import { join } from "node:path";
import { type Cluster, createRef, createTempDir, findFreePort, Process, waitUntil } from "../mod.ts";
import type { Dns, Issuer } from "./fakes.ts";

export const PROGRAM_DIRECTORY = Deno.env.get("TEST_NEIGHBOURS");
const getProgramPath = (name: string) => join(PROGRAM_DIRECTORY!, name);
const findLoopbackAddress = () => `127.0.0.1:${findFreePort()}`;

export interface RealDns extends Dns {
  /** The name server's address and port. */
  readonly server: string;
}

export async function startRealDns(cluster: Cluster): Promise<RealDns> {
  const stack = new AsyncDisposableStack();
  const [port, { path }] = [findFreePort(), stack.use(createTempDir())];
  const server = `127.0.0.1:${port}`;
  Deno.writeTextFileSync(`${path}/zone`, "$TTL 1\n@ SOA ns admin 1 60 60 60 1\n@ NS ns\nns A 127.0.0.1\n");
  Deno.writeTextFileSync(
    `${path}/named.conf`,
    `options { directory "${path}"; pid-file none; session-keyfile none; listen-on port ${port} { 127.0.0.1; };
      listen-on-v6 { none; }; recursion no; notify no; dnssec-validation no; };
    controls { };
    zone "example.com" { type primary; file "zone"; allow-update { 127.0.0.1; }; allow-transfer { 127.0.0.1; }; };`,
  );
  stack.use(new Process([getProgramPath("named"), "-g", "-4", "-c", `${path}/named.conf`]));
  const resolver = new Resolver();
  resolver.setServers([server]);
  await waitUntil(() => resolver.resolve4("ns.example.com"));
  stack.use(
    new Process([
      getProgramPath("external-dns"),
      `--kubeconfig=${await cluster.writeKubeconfig()}`,
      `--metrics-address=${findLoopbackAddress()}`,
      ...[
        "--source=crd",
        "--policy=sync",
        "--interval=1s",
        "--min-event-sync-interval=1s",
        "--domain-filter=example.com",
      ],
      ...["--provider=rfc2136", "--rfc2136-host=127.0.0.1", `--rfc2136-port=${port}`, "--rfc2136-zone=example.com"],
      ...["--rfc2136-insecure", "--rfc2136-tsig-axfr", "--rfc2136-min-ttl=1s", "--txt-owner-id=test"],
    ], { onLine: createLineLogger("external-dns") }),
  );
  return {
    server,
    resolve: (host) => resolver.resolve4(host).catch(() => []),
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  };
}

const createLineLogger = (name: string) => (line: string) =>
  Deno.env.get("TEST_LOGS") && console.error(`${name}: ${line}`);

/** Starts cert-manager and Pebble. The ClusterIssuer `cluster-issuer` solves DNS-01 challenges through `server`. */
export async function startRealIssuer(cluster: Cluster, { server }: RealDns): Promise<Issuer> {
  const stack = new AsyncDisposableStack();
  const [listenAddress, managementListenAddress] = [findLoopbackAddress(), findLoopbackAddress()];
  const { cert, key } = await cluster.authority.issueServerCertificate();
  const files = {
    certificate: cluster.writeFile("pebble.crt", cert),
    privateKey: cluster.writeFile("pebble.key", key),
  };
  const config = cluster.writeFile(
    "pebble.json",
    JSON.stringify({ pebble: { listenAddress, managementListenAddress, ...files } }),
  );
  const env = { PEBBLE_VA_NOSLEEP: "1", PEBBLE_WFE_NONCEREJECT: "0" };
  stack.use(
    new Process([getProgramPath("pebble"), "-config", config, "-dnsserver", server], {
      env,
      onLine: createLineLogger("pebble"),
    }),
  );
  const root = await waitUntil(async () =>
    (await fetch(`https://${managementListenAddress}/roots/0`, { client: cluster.client })).text()
  );
  const namespace = await cluster.createNamespace("cert-manager");
  stack.use(
    new Process([
      getProgramPath("cert-manager"),
      `--kubeconfig=${await cluster.writeKubeconfig()}`,
      `--cluster-resource-namespace=${namespace}`,
      ...[
        "--leader-elect=false",
        `--metrics-listen-address=${findLoopbackAddress()}`,
        `--internal-healthz-listen-address=${findLoopbackAddress()}`,
      ],
      ...["--cluster-issuer-ambient-credentials=false", "--issuer-ambient-credentials=false"],
      ...[
        "--dns01-recursive-nameservers-only",
        `--dns01-recursive-nameservers=${server}`,
        "--dns01-check-retry-period=1s",
      ],
    ], { onLine: createLineLogger("cert-manager") }),
  );
  const acme = {
    server: `https://${listenAddress}/dir`,
    caBundle: btoa(cluster.authority.cert),
    privateKeySecretRef: { name: "account" },
    solvers: [{ dns01: { rfc2136: { nameserver: server } } }],
  };
  await cluster.apply({ ...createRef("ClusterIssuer", "", "cluster-issuer"), spec: { acme } });
  return { root, [Symbol.asyncDispose]: () => stack.disposeAsync() };
}

/** Starts Contour, which writes `address` to the status of HTTPProxies. No Envoy runs, so no request is served. */
export async function startRealContour(cluster: Cluster, address: string): Promise<Process> {
  const listeners = ["xds", "http", "health", "debug-http"].flatMap((
    name,
  ) => [`--${name}-address=127.0.0.1`, `--${name}-port=${findFreePort()}`]);
  const flags = ["--insecure", "--disable-leader-election", `--ingress-status-address=${address}`];
  return new Process([
    getProgramPath("contour"),
    "serve",
    `--kubeconfig=${await cluster.writeKubeconfig()}`,
    ...flags,
    ...listeners,
  ], {
    onLine: createLineLogger("contour"),
  });
}
