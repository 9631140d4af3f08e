/**
 * The test harness: a real control plane, and Portico as a child process with only its own RBAC permissions.
 *
 * A control plane takes seconds to start, so a file shares one, and each test uses its own namespace:
 *
 * ```ts
 * const cluster = useCluster({ crds: ["contour", "external-dns", "cert-manager"] });
 * const portico = usePortico(cluster, ["--controllers=httpproxy", "--service-name=ingress/envoy"]);
 *
 * test("a proxy gets a certificate", async () => {
 *   const namespace = await cluster.createNamespace();
 *   await cluster.apply({ kind: "HTTPProxy", metadata: { namespace, name: "web" }, spec: { ... } });
 *   const certificate = await cluster.waitFor(createRef("Certificate", namespace, "web"));
 *   assert.deepEqual(certificate.spec.dnsNames, ["web.example.com"]);
 *   await portico.assertNoWrites();
 * });
 * ```
 *
 * For other flags, or a restart, omit `usePortico` and start an instance in the test:
 * `await using portico = await startPortico(cluster, [...])`.
 *
 * | Variable | Effect |
 * |---|---|
 * | `KUBEBUILDER_ASSETS` | The directory with etcd, kube-apiserver, kube-controller-manager and kubectl |
 * | `TEST_STAND_IN_CRDS=1` | Use the stub CRDs even if the vendors' CRDs are available |
 * | `TEST_LOGS=1` | Print Portico's log lines immediately |
 * | `TEST_WAIT_SECONDS` | The timeout of `waitUntil`; 60 by default |
 * | `TEST_REQUIRE_NODE=1` | A test that needs the node of `node/mod.ts` fails where it would be skipped |
 * | `TEST_BINARY` | A compiled binary for the packaging test and the benchmark, instead of the bundle |
 *
 * @module
 */
export { createRef, type Json } from "./api.ts";
export type { AuditEntry } from "./audit.ts";
export { Cluster, type ClusterOptions } from "./cluster.ts";
export { findSharedPath, loadCrds } from "./crds.ts";
export { applyAll, readManifests } from "./manifests.ts";
export { getManifests, Portico, type PorticoOptions, runPortico, startPortico } from "./portico.ts";
export { createTempDir, findFreePort, Process, runProcess } from "./process.ts";
export { getProjectPath } from "./project.ts";
export { test, useCluster, usePortico } from "./suite.ts";
export { sleep, waitUntil } from "./wait.ts";
