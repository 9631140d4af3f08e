/**
 * Downloads controller-tools' archive of etcd, kube-apiserver and kubectl, for platforms without a conda-forge build.
 */
import { createHash } from "node:crypto";
import { runProcess } from "./process.ts";

const VERSION = "v1.34.1";
const RELEASES = "https://github.com/kubernetes-sigs/controller-tools/releases/download";
/** The SHA-512 checksums from controller-tools' `envtest-releases.yaml`. */
const CHECKSUMS: Record<string, string> = {
  "darwin-amd64":
    "d9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0",
  "darwin-arm64":
    "43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809",
  "linux-arm64":
    "bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903",
};

/** Extracts the three programs into `directory`. Throws before extraction if the checksum does not match. */
export async function downloadEnvtest(
  directory: string,
  {
    platform = `${Deno.build.os}-${Deno.build.arch === "aarch64" ? "arm64" : "amd64"}`,
    releases = RELEASES,
    checksums = CHECKSUMS,
  } = {},
): Promise<void> {
  const remediation = "Set KUBEBUILDER_ASSETS to a directory with etcd, kube-apiserver and kubectl";
  if (!checksums[platform]) throw new Error(`There is no control plane for ${platform}. ${remediation}`);
  const url = `${releases}/envtest-${VERSION}/envtest-${VERSION}-${platform}.tar.gz`;
  const response = await fetch(url);
  const archive = await response.bytes();
  if (!response.ok) {
    throw new Error(`Cannot download ${url}: the response status was ${response.status}. ${remediation}`);
  }
  if (createHash("sha512").update(archive).digest("hex") !== checksums[platform]) {
    throw new Error(`Cannot use ${url}: its checksum does not match the pinned SHA-512`);
  }
  await Deno.mkdir(directory, { recursive: true });
  const { code, stderr } = await runProcess(["tar", "-xzf", "-", "-C", directory, "--strip-components=2"], {
    stdin: archive,
  });
  if (code !== 0) throw new Error(`Cannot unpack ${url}: ${stderr}`);
}
