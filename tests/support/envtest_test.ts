import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import assert from "./assert.ts";
import { downloadEnvtest } from "./envtest.ts";
import { createTempDir, runProcess } from "./mod.ts";

Deno.test("the envtest archive is unpacked only if it has the pinned checksum", async () => {
  await using directory = createTempDir();
  const { path } = directory;
  Deno.mkdirSync(`${path}/controller-tools/envtest`, { recursive: true });
  Deno.writeTextFileSync(`${path}/controller-tools/envtest/etcd`, "#!/bin/sh\necho started\n", { mode: 0o755 });
  await runProcess(["tar", "-czf", "archive", "controller-tools"], { cwd: path });
  const archive = Deno.readFileSync(`${path}/archive`);
  await using server = Deno.serve(
    { hostname: "127.0.0.1", port: 0, onListen() {} },
    ({ url }) =>
      url.endsWith("/envtest-v1.34.1/envtest-v1.34.1-darwin-arm64.tar.gz")
        ? new Response(archive)
        : new Response("", { status: 404 }),
  );
  const from = { releases: `http://127.0.0.1:${server.addr.port}`, platform: "darwin-arm64" };

  await assert.rejects(downloadEnvtest(`${path}/bin`, from), /checksum does not match/);
  await assert.rejects(
    downloadEnvtest(`${path}/bin`, { ...from, platform: "linux-arm64" }),
    /the response status was 404/,
  );
  await assert.rejects(downloadEnvtest(`${path}/bin`, { ...from, platform: "windows-amd64" }), /KUBEBUILDER_ASSETS/);
  assert(!existsSync(`${path}/bin`));
  const checksums = { "darwin-arm64": createHash("sha512").update(archive).digest("hex") };
  await downloadEnvtest(`${path}/bin`, { ...from, checksums });
  assert.equal((await runProcess([`${path}/bin/etcd`])).stdout, "started\n");
});
