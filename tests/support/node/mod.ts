/**
 * A cluster with one node that runs real pods: the control plane, a kubelet, kube-proxy, containerd, CoreDNS and a
 * registry. It needs root on x86-64 Linux with apt; elsewhere its tests are skipped, or fail with `TEST_REQUIRE_NODE=1`.
 *
 * A file shares one node, and its tests run concurrently, each in a namespace of its own:
 *
 * ```ts
 * const node = useNode({ crds }, (node) => node.startTraefik());
 * usePortico(node.cluster, ["--controllers=application", ...TRAEFIK_FLAGS.ingress, ...node.registryFlags]);
 *
 * node.test("a rollout fails no request", async () => {
 *   const spec = { image: "registry.example.com/web:1", ingresses: ["shop.example.com"] };
 *   const app = await node.cluster.create(application(await node.createNamespace(), spec));
 *   const requests = await node.startRequests({ host: "shop.example.com" });
 *   await node.cluster.patch(app, { spec: { image: await node.pushWorkload("shop:2", { VERSION: "v2" }) } });
 *   await becomes(node.cluster, app, "True");
 *   assertNoFailedRequests(await requests.stop());
 * });
 * ```
 *
 * `inside/workload.ts` lists the environment variables of the workload.
 *
 * The node has its own network, mount and PID namespaces, with no route out. The machine's cgroups and sysctls are
 * read-only there, and nothing outlives the test process, even after SIGKILL. Resource limits and NetworkPolicies are
 * not enforced, and there is no metrics server. The node mounts a tmpfs over `/run`, `/var/lib` and `/var/log`, so the
 * checkout and `TMPDIR` must be elsewhere.
 *
 * @module
 */
export type { ImageOptions } from "./images.ts";
export type { RequestCounts } from "./inside/request_loop.ts";
export type { RequestTarget } from "./node.ts";
export { assertNoFailedRequests, type Requests } from "./requests.ts";
export { type TestNode, type TestNodeOptions, useNode } from "./suite.ts";
export { type Traefik, TRAEFIK_FLAGS } from "./traefik.ts";
