/**
 * Migrates from an upstream controller to Portico and back, with the upstream binary. A test is skipped unless its
 * environment variable has the path of that binary.
 *
 * The upstream controllers listen on every interface and call external services, so they run only in a network
 * namespace that has only a loopback interface:
 *
 * ```sh
 * TEST_CONTOUR_PLUS=/path/to/contour-plus unshare -rn sh -c 'ip link set lo up && deno task test tests/switching'
 * ```
 */
import assert from "../support/assert.ts";
import { isDeepStrictEqual } from "node:util";
import { formatRef } from "../support/api.ts";
import { formatAuditEntry } from "../support/audit.ts";
import {
  type Cluster,
  type ClusterOptions,
  createTempDir,
  type Json,
  Process,
  readManifests,
  runPortico,
  sleep,
  startPortico,
  test,
  useCluster,
  waitUntil,
} from "../support/mod.ts";
import { ADMIN_RBAC_MANIFESTS, grantPermissions } from "../support/rbac.ts";
import { TerminalError } from "../support/wait.ts";

/** The fields that must not change, by formatted object reference. */
export type State = Record<string, Json>;

export interface MigrationTest {
  cluster: Cluster;
  /** The controller's flags, which both programs get. */
  flags?: string[];
  env?: Record<string, string>;
  getUpstreamCommand: (kubeconfig: string) => string[];
  porticoFlags: string[];
  readState(): Promise<State>;
  /** Throws until the upstream controller has reconciled the initial objects. */
  assertConverged(): Promise<unknown>;
  /** Runs after the upstream controller stops and before Portico starts. It may add intended changes to `expected`. */
  beforeTakeover?(expected: State): unknown;
  /** Edits objects while Portico runs, and waits for the effects. */
  edit(): Promise<unknown>;
  /** Updates `expected` with the changes that the upstream controller is known to make after the rollback. */
  beforeRollback?(expected: State): unknown;
  /** Edits objects after the rollback, and waits for the effects. */
  editAfterRollback(): Promise<unknown>;
}

/** The upstream controllers expose no idle signal, so they count as idle after this long without a request. */
const IDLE_MS = 4000;

export interface UpstreamFixture {
  binary: string;
  cluster: Cluster;
}

/**
 * Registers a test that runs `body` with the binary in the environment variable `variable`. If `<variable>_CRDS` is
 * set, it is the path of a directory with the upstream controller's CRDs.
 */
export function testWithUpstream(
  variable: string,
  name: string,
  crds: NonNullable<ClusterOptions["crds"]>,
  body: (fixture: UpstreamFixture, t: Deno.TestContext) => unknown,
): void {
  const [binary, crdDirectory] = [Deno.env.get(variable), Deno.env.get(`${variable}_CRDS`)];
  if (!binary) return test(name, () => {}, { ignore: true });
  const externalInterfaces = Deno.networkInterfaces().filter(({ address }) => !/^(127\.|::1$)/.test(address));
  assert.deepEqual(
    externalInterfaces,
    [],
    "Run the upstream controllers in a network namespace that has only loopback",
  );
  const cluster = useCluster({
    crds: [...crds, ...crdDirectory ? readManifests(crdDirectory) : []],
    controllerManager: true,
  });
  test(name, (t) => body({ binary, cluster }, t));
}

/** Returns the uid and content of each object of `kinds`, excluding Portico's annotations and namespace. */
export async function readState(cluster: Cluster, kinds: string[]): Promise<State> {
  const objects = (await Promise.all(kinds.map((kind) => cluster.list(kind)))).flat()
    .filter(({ metadata }) => metadata.namespace !== "portico-system");
  return Object.fromEntries(objects.map((object) => {
    const { uid, labels = {}, annotations = {}, ownerReferences = [] } = object.metadata;
    const otherAnnotations = Object.entries(annotations).filter(([key]) => !key.startsWith("portico/"));
    const owners = ownerReferences.map(({ kind, name }: Json) => `${kind} ${name}`);
    const { spec, data } = object;
    return [formatRef(object), { uid, labels, annotations: Object.fromEntries(otherAnnotations), owners, spec, data }];
  }));
}

async function startUpstream({ cluster, getUpstreamCommand, flags = [], env }: MigrationTest) {
  const stack = new AsyncDisposableStack();
  const account = await grantPermissions(cluster, "original", ADMIN_RBAC_MANIFESTS);
  const KUBECONFIG = await cluster.writeKubeconfig(account);
  // An empty home directory prevents the upstream controller from reading the user's registry credentials.
  const HOME = stack.use(createTempDir()).path;
  const options = { env: { KUBECONFIG, HOME, DOCKER_CONFIG: HOME, ...env } };
  const process = stack.use(new Process([...getUpstreamCommand(KUBECONFIG), ...flags], options));
  const countRequests = () => cluster.listRequests(account.user).filter(({ verb }) => verb !== "watch").length;
  const atStart = countRequests();
  const waitUntilIdle = () =>
    waitUntil(async () => {
      const before = countRequests();
      await sleep(IDLE_MS);
      if (!process.isRunning) {
        throw new TerminalError(`The upstream controller has exited:\n${process.getOutputTail()}`);
      }
      assert(
        before > atStart && countRequests() === before,
        `The upstream controller is not idle:\n${process.getOutputTail(5)}`,
      );
    }, { seconds: 300 });
  return Object.assign(stack, { waitUntilIdle, getOutputTail: () => process.getOutputTail() });
}

/** Asserts that `actual` equals `expected`. The failure message has only the objects that differ. */
function assertSameState(actual: State, expected: State): void {
  const titles = Object.keys({ ...actual, ...expected });
  const differing = titles.filter((title) => !isDeepStrictEqual(actual[title], expected[title]));
  const selectDiffering = (state: State) => Object.fromEntries(differing.map((title) => [title, state[title]]));
  assert.deepEqual(selectDiffering(actual), selectDiffering(expected));
}

export async function runMigrationTest(t: Deno.TestContext, migration: MigrationTest): Promise<void> {
  const { cluster, env = {} } = migration;
  const args = [...migration.porticoFlags, ...migration.flags ?? []];
  const startController = () => startPortico(cluster, args, { env });
  const runDiff = async () =>
    runPortico(["diff", ...args], { env: { ...env, KUBECONFIG: await cluster.writeKubeconfig() } });
  {
    await using upstream = await startUpstream(migration);
    await waitUntil(() => upstream.waitUntilIdle().then(migration.assertConverged), { seconds: 120 }).catch((cause) => {
      throw new Error(`The upstream controller did not converge:\n${upstream.getOutputTail()}`, { cause });
    });
  }
  const upstreamState = await migration.readState();
  await migration.beforeTakeover?.(upstreamState);

  await t.step("diff reports no creation, deletion or disruptive change", async () => {
    const { code, stdout, stderr } = await runDiff();
    assert.equal(code, 1, stderr);
    assert.match(stdout, /\b0 to create, \d+ to change, 0 to delete/);
    assert.doesNotMatch(stdout, / ! /);
  });

  await t.step("Portico takes over, and creates, deletes and changes nothing", async () => {
    await using portico = await startController();
    await portico.waitUntilIdle();
    assertSameState(await migration.readState(), upstreamState);
    const failed = portico.listWrites().filter(({ verb, code }) => verb === "delete" || (code >= 400 && code !== 409));
    assert.deepEqual(failed.map(formatAuditEntry), []);
    const { code, stdout, stderr } = await runDiff();
    assert.equal(code, 0, stdout + stderr);
  });

  await t.step("a restart writes nothing but Events, and edits take full effect", async () => {
    await using portico = await startController();
    await portico.waitUntilIdle();
    assert.deepEqual(portico.listWrites().filter(({ resource }) => resource !== "events").map(formatAuditEntry), []);
    await migration.edit();
    await portico.waitUntilIdle();
  });

  const porticoState = await migration.readState();
  migration.beforeRollback?.(porticoState);
  await using upstream = await startUpstream(migration);
  await t.step("after the rollback, the upstream controller changes nothing", async () => {
    await upstream.waitUntilIdle();
    assertSameState(await migration.readState(), porticoState);
  });
  await t.step("edits take effect after the rollback", async () => void await migration.editAfterRollback());
}
