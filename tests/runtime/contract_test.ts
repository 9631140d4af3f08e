/** Tests the compile-time checks of the controller API, and the example controller in CONTRIBUTING.md. */
import assert from "../support/assert.ts";
import { createTempDir, getProjectPath, runPortico, runProcess } from "../support/mod.ts";
import { SOURCE_COMMAND } from "../support/project.ts";

const quotePath = (path: string) => JSON.stringify(getProjectPath(path));
const IMPORTS = `import { type Context, controller, defineWatch, ownedSource } from ${quotePath("lib/mod.ts")}; ` +
  `import { ConfigMap, Deployment, Ingress, Service } from ${quotePath("lib/kube/mod.ts")};`;

/** Returns the numbers of the lines of `sourceCode` that do not compile. */
async function findRejectedLines(sourceCode: string): Promise<number[]> {
  await using directory = createTempDir();
  Deno.writeTextFileSync(`${directory.path}/controller.ts`, sourceCode);
  const check = [
    Deno.execPath(),
    "check",
    `--config=${getProjectPath("deno.json")}`,
    `${directory.path}/controller.ts`,
  ];
  const { code, stderr } = await runProcess(check, { env: { NO_COLOR: "1" } });
  const lines = [
    ...new Set([...stderr.matchAll(/^ {4}at .*\/controller\.ts:(\d+)/gm)].map(([, line]) => Number(line))),
  ];
  assert.equal(code === 0, lines.length === 0, stderr);
  return lines;
}

Deno.test("an undeclared kind, an unfetched body, a changed object or a function for another kind does not compile", async () => {
  const sourceCode = `${IMPORTS}
    const watch = defineWatch({ name: "a", summary: "", options: {}, for: Ingress, reads: () => [Service, ConfigMap] });
    declare const { cache }: Context<typeof watch>;
    cache.get(Service, { name: "a" })?.spec?.ports;
    (await cache.load(ConfigMap, { name: "a" }))?.data;
    cache.get(Deployment, { name: "a" });
    cache.get(ConfigMap, { name: "a" })?.data;
    cache.get(Service, { name: "a" })?.spec?.ports?.pop();
    controller({ watch, reconcile: (_: Ingress) => ({}) });
    controller({ watch, reconcile: (_: Service) => ({}) });
    controller({ watch, reconcile: () => ({}), finalize: (_: Deployment) => ({}) });`;
  assert.deepEqual(await findRejectedLines(sourceCode), [6, 7, 8, 10, 11]);
});

Deno.test("a report of another type, a policy outside owns or an undeclared shared service does not compile", async () => {
  const sourceCode = `${IMPORTS} import { useHostOwnership } from ${quotePath("lib/host_ownership/mod.ts")};
    const base = { name: "a", summary: "", options: {}, for: Ingress };
    const watch = defineWatch({ ...base, getStatuses: (object, _, status: { count: number } | undefined) => status ? [{ object, status }] : [] });
    controller({ watch, reconcile: () => ({ report: { count: 1 } }) });
    controller({ watch, reconcile: () => ({ report: { count: "1" } }) });
    controller({ watch: defineWatch(base), reconcile: () => ({ report: { count: 1 } }) });
    defineWatch({ ...base, owns: () => [ownedSource(Service, {}, { createOnly: true })] });
    defineWatch({ ...base, reads: () => [ownedSource(Service, {}, { createOnly: true })] });
    const withHosts = defineWatch({ ...base, uses: { hosts: useHostOwnership([]) } });
    ((context: Context<typeof withHosts>) => context.hosts.listRequesters("a"));
    ((context: Context<typeof watch>) => context.hosts);`;
  assert.deepEqual(await findRejectedLines(sourceCode), [5, 6, 8, 11]);
});

Deno.test("the example on the contributors' page compiles, and creates its child", async () => {
  await using directory = createTempDir();
  const [, example] = Deno.readTextFileSync(getProjectPath("CONTRIBUTING.md")).match(/```ts\n([^]*?)```/)!;
  const sourceCode = example!.replaceAll(/"\.\.\/\.\.\/(.*?)"/g, (_, path) => quotePath(path));
  const main = `import { main } from ${quotePath("lib/cli/mod.ts")};
    import { controller } from ${quotePath("lib/mod.ts")};
    Deno.exit(await main(Deno.args, [controller({ watch, reconcile })]));`;
  assert.deepEqual(await findRejectedLines(sourceCode + main), []);
  Deno.writeTextFileSync(`${directory.path}/main.ts`, sourceCode + main);
  const service = { apiVersion: "v1", kind: "Service", metadata: { name: "web", annotations: { banner: "true" } } };
  const { stdout, stderr } = await runPortico(["render", "--greeting=Hi", "-f", "-"], {
    command: [...SOURCE_COMMAND.slice(0, -1), `--config=${getProjectPath("deno.json")}`, `${directory.path}/main.ts`],
    stdin: JSON.stringify(service),
  });
  assert.match(stdout, /name: web-banner[^]*text: Hi from web/, stderr);
});
