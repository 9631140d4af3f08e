/** Ties a node to the life of a test file, and namespaces, request loops and Portico instances to that of a test. */
import { AsyncLocalStorage } from "node:async_hooks";
import { createRef } from "../api.ts";
import { instances, type Portico, scopedInstances } from "../portico.ts";
import { skipRemainingTests } from "../suite.ts";
import { collectDiagnostics } from "./diagnostics.ts";
import { Node, type NodeOptions, type RequestTarget } from "./node.ts";
import { registerSkippedTest, SKIP_REASON } from "./prerequisites.ts";
import type { Requests } from "./requests.ts";
import { TestScheduler } from "./scheduler.ts";

export interface TestNodeOptions extends NodeOptions {
  /** The maximum number of tests that run at the same time. The default is 6. */
  concurrency?: number;
}

interface TestScope {
  readonly namespaces: string[];
  readonly cleanup: AsyncDisposableStack;
}

export class TestNode extends Node {
  readonly #scope = new AsyncLocalStorage<TestScope>();
  readonly #scheduler: TestScheduler;

  constructor({ concurrency = 6, ...options }: TestNodeOptions) {
    super(options);
    this.#scheduler = new TestScheduler(concurrency);
  }

  /** Declares a test that runs concurrently with the others. `ignore` skips it, unless `TEST_REQUIRE_NODE` is set. */
  test(name: string, body: () => unknown, { ignore = false } = {}): void {
    if (SKIP_REASON || ignore) registerSkippedTest(name, SKIP_REASON ?? "lacks a prerequisite");
    else this.#scheduler.registerTest(name, () => this.#runTest(body));
  }

  async #runTest(body: () => unknown): Promise<void> {
    await using cleanup = new AsyncDisposableStack();
    const namespaces: string[] = [];
    const ownInstances = new Set<Portico>();
    try {
      await this.#scope.run({ namespaces, cleanup }, () => scopedInstances.run(ownInstances, body));
      this.sandbox.assertHealthy();
      for (const portico of instances.union(ownInstances)) portico.assertHealthy();
    } catch (cause) {
      // Console output would be attributed to whichever test Deno is waiting for.
      const diagnostics = await collectDiagnostics(this.cluster, namespaces, [...instances, ...ownInstances]);
      throw new Error(`${cause instanceof Error ? cause.message : cause}\n\n${diagnostics}`, { cause });
    } finally {
      for (const portico of ownInstances) await portico.kill();
    }
  }

  /** Creates a namespace with its default ServiceAccount. Inside a test, it is deleted when the test ends. */
  async createNamespace(name?: string): Promise<string> {
    const namespace = await this.cluster.createNamespace(name);
    const scope = this.#scope.getStore();
    scope?.namespaces.push(namespace);
    scope?.cleanup.defer(() => this.cluster.remove(createRef("Namespace", "", namespace)));
    await this.cluster.waitFor(createRef("ServiceAccount", namespace, "default"));
    return namespace;
  }

  override async startRequests(target: RequestTarget): Promise<Requests> {
    const requests = await super.startRequests(target);
    this.#scope.getStore()?.cleanup.use(requests);
    return requests;
  }
}

/** One node for all the tests of this file. `prepare` runs once it is ready, before any `usePortico` starts. */
export function useNode(options: TestNodeOptions = {}, prepare?: (node: TestNode) => unknown): TestNode {
  const node = new TestNode(options);
  if (SKIP_REASON) {
    skipRemainingTests(SKIP_REASON);
    return node;
  }
  Deno.test.beforeAll(async () => {
    await node.start();
    await prepare?.(node);
  });
  Deno.test.afterAll(() => node[Symbol.asyncDispose]());
  return node;
}
