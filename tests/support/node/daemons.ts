/** The configuration of the programs that turn a control plane into a cluster with one node. */
import { CertificateAuthority } from "../authority.ts";
import { resolveBinary, resolveCondaProgram } from "../binaries.ts";
import type { Cluster } from "../cluster.ts";
import { NODE_ADDRESS, POD_CIDR, REGISTRY_HOST, REGISTRY_PORT } from "./addresses.ts";
import type { Sandbox } from "./sandbox.ts";

export const PAUSE_IMAGE = "pause:1";
/** The default directory is under `/usr`, where its creation would change the machine. */
export const VOLUME_PLUGIN_DIRECTORY = "/run/volume-plugins";

export function installCoreDns(): Promise<string> {
  return resolveCondaProgram("coredns", "coredns");
}

export function startRegistry(sandbox: Sandbox): void {
  const config = sandbox.writeFile("registry.yaml", {
    version: "0.1",
    log: { level: "warn", accesslog: { disabled: true } },
    storage: { filesystem: { rootdirectory: "/var/lib/registry" } },
    http: { addr: `:${REGISTRY_PORT}` },
  });
  sandbox.startDaemon("registry", ["docker-registry", "serve", config]);
}

export function startContainerd(sandbox: Sandbox): void {
  const ipam = { type: "host-local", subnet: POD_CIDR };
  sandbox.writeFile("cni/pods.conflist", {
    cniVersion: "1.0.0",
    name: "pods",
    plugins: [{ type: "bridge", bridge: "cni0", isDefaultGateway: true, hairpinMode: true, ipam }],
  });
  // After a mirror's 404, containerd would try the registry's own host name. So this is the server, not a mirror.
  // containerd 1.6 rejects the file unless it has a `host` table, even an empty one.
  sandbox.writeFile(`registries/${REGISTRY_HOST}/hosts.toml`, `server = "http://127.0.0.1:${REGISTRY_PORT}"\n[host]\n`);
  const config = sandbox.writeFile(
    "containerd.toml",
    `version = 2
    disabled_plugins = ["io.containerd.internal.v1.opt"]
    [plugins."io.containerd.grpc.v1.cri"]
    sandbox_image = "${REGISTRY_HOST}/${PAUSE_IMAGE}"
    disable_apparmor = true
    disable_cgroup = true
    enable_unprivileged_ports = true
    restrict_oom_score_adj = true
    cni.bin_dir = "${sandbox.tools.cniDirectory}"
    cni.conf_dir = "${sandbox.directory}/cni"
    registry.config_path = "${sandbox.directory}/registries"`,
  );
  sandbox.startDaemon("containerd", ["containerd", `--config=${config}`, "--log-level=warn"]);
}

/** Writes the credentials with which the API server calls the kubelet, and returns its flags for a node. */
export async function prepareApiServer(sandbox: Sandbox): Promise<string[]> {
  const authority = await CertificateAuthority.create();
  const { cert, key } = await authority.issueClientCertificate("admin", ["system:masters"]);
  sandbox.writeFile("kubelet-ca.crt", authority.cert);
  return [
    "--bind-address=0.0.0.0",
    `--advertise-address=${NODE_ADDRESS}`,
    "--endpoint-reconciler-type=lease",
    "--kubelet-preferred-address-types=InternalIP",
    `--kubelet-client-certificate=${sandbox.writeFile("kubelet-client.crt", cert)}`,
    `--kubelet-client-key=${sandbox.writeFile("kubelet-client.key", key)}`,
  ];
}

/** Starts the kubelet, the scheduler, kube-proxy and CoreDNS. */
export async function startNodeComponents(sandbox: Sandbox, cluster: Cluster): Promise<void> {
  const kubeconfig = await cluster.writeKubeconfig();
  const kubeletConfig = sandbox.writeFile("kubelet.json", {
    apiVersion: "kubelet.config.k8s.io/v1beta1",
    kind: "KubeletConfiguration",
    authentication: { x509: { clientCAFile: `${sandbox.directory}/kubelet-ca.crt` } },
    containerRuntimeEndpoint: "unix:///run/containerd/containerd.sock",
    volumePluginDir: VOLUME_PLUGIN_DIRECTORY,
    clusterDNS: [NODE_ADDRESS],
    clusterDomain: "cluster.local",
    resolvConf: "",
    maxPods: 240,
    registryPullQPS: 0,
    serializeImagePulls: false,
    // The cgroup hierarchy is read-only, and the machine's memory and disk are not the kubelet's to manage.
    cgroupsPerQOS: false,
    enforceNodeAllocatable: [],
    evictionHard: { "memory.available": "0%", "nodefs.available": "0%", "imagefs.available": "0%" },
    failSwapOn: false,
    imageGCHighThresholdPercent: 100,
    oomScoreAdj: 0,
  });
  const startComponent = async (name: "kubelet" | "kube-scheduler" | "kube-proxy", flags: string[]): Promise<void> =>
    sandbox.startDaemon(name, [await resolveBinary(name), `--kubeconfig=${kubeconfig}`, ...flags]);
  await startComponent("kubelet", [`--config=${kubeletConfig}`, `--node-ip=${NODE_ADDRESS}`]);
  await startComponent("kube-scheduler", ["--leader-elect=false", "--secure-port=0"]);
  // The zeros keep kube-proxy from changing the machine's conntrack settings.
  await startComponent("kube-proxy", [
    `--cluster-cidr=${POD_CIDR}`,
    "--oom-score-adj=0",
    "--conntrack-max-per-core=0",
    "--conntrack-tcp-timeout-established=0",
    "--conntrack-tcp-timeout-close-wait=0",
  ]);
  const corefile = `.:53 {\n bind ${NODE_ADDRESS}\n kubernetes cluster.local {\n  kubeconfig ${kubeconfig}\n }\n}\n`;
  const coredns = await installCoreDns();
  sandbox.startDaemon("coredns", [coredns, "-conf", sandbox.writeFile("Corefile", corefile)]);
}
