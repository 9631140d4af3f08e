/** A fake node with fake workload controllers. Each Service gets an HTTP server on loopback instead of a pod. */
import type { Cluster, Json } from "../mod.ts";
import { startPollingLoop } from "./loop.ts";

export function buildRolledOutStatus({ metadata: { generation }, spec: { replicas } }: Json): Json {
  return {
    observedGeneration: generation,
    replicas,
    updatedReplicas: replicas,
    readyReplicas: replicas,
    availableReplicas: replicas,
  };
}

/** Starts the fake for `namespace`. Each server responds with its Service's name and the request path. */
export function startFakeNode(cluster: Cluster, namespace: string): AsyncDisposable {
  const stack = new AsyncDisposableStack();
  const servedUids = new Set<string>();

  async function startPod({ apiVersion, kind, metadata: { name, uid }, spec }: Json): Promise<void> {
    const pod = stack.use(
      Deno.serve(
        { hostname: "127.0.0.1", port: 0, onListen() {} },
        ({ url }) => new Response(`${name} ${new URL(url).pathname}\n`),
      ),
    );
    await cluster.apply({
      kind: "EndpointSlice",
      metadata: {
        namespace,
        name,
        labels: { "kubernetes.io/service-name": name },
        ownerReferences: [{ apiVersion, kind, name, uid }],
      },
      // The API server rejects a loopback IP address, but accepts the same string as a domain name.
      addressType: "FQDN",
      endpoints: [{ addresses: ["127.0.0.1"], conditions: { ready: true, serving: true } }],
      ports: spec.ports.map(({ name }: Json) => ({ name, port: pod.addr.port })),
    });
    servedUids.add(uid);
  }

  const loop = startPollingLoop(async () => {
    for (const service of await cluster.list("Service", namespace)) {
      if (!servedUids.has(service.metadata.uid)) await startPod(service);
    }
    for (const deployment of await cluster.list("Deployment", namespace)) {
      const isCurrent = deployment.status.observedGeneration === deployment.metadata.generation;
      if (!isCurrent) await cluster.putStatus(deployment, buildRolledOutStatus(deployment));
    }
  });
  return {
    async [Symbol.asyncDispose]() {
      await loop[Symbol.asyncDispose]();
      await stack.disposeAsync();
    },
  };
}
