/** A backup of a harness's objects, with assertions that a restore has disrupted nothing. */
import assert from "../../tests/support/assert.ts";
import { formatRef } from "../../tests/support/api.ts";
import type { Json } from "../../tests/support/mod.ts";
import type { Harness, Stage } from "./harness.ts";

/** `dropped` removes owner references, `renewed` sets the owners' new uids, and `stale` keeps the old uids. */
export type OwnerReferences = "dropped" | "renewed" | "stale";

export class Backup {
  /**
   * The uids of restored children whose owner no longer exists. The garbage collector may delete them before Portico
   * starts.
   */
  readonly #collectable = new Map<string, string>();

  private constructor(
    private readonly harness: Harness,
    readonly inputs: Json[],
    /** The objects that Portico created in the cluster. */
    readonly children: Json[],
    private readonly remote: Json[],
  ) {}

  static async create(harness: Harness, stage: Stage): Promise<Backup> {
    const inputs = await Promise.all(harness.getStageObjects(stage).map((object) => harness.cluster.get(object)));
    const state = await harness.readState();
    for (const [key, { metadata }] of state) harness.formerUids.set(metadata.uid, key);
    const created = [...state].filter(([key]) => !harness.network.monitor.inputs.has(key)).map(([, object]) => object);
    const [children, remote] = [true, false].map((inCluster) =>
      created.filter(({ apiVersion }) => !!apiVersion === inCluster)
    );
    return new Backup(harness, inputs, children!, remote!);
  }

  /** Deletes the inputs and the children from the cluster, without running their finalizers. */
  async deleteOriginals(): Promise<void> {
    const { cluster } = this.harness;
    for (const object of [...this.children, ...this.inputs]) {
      if (object.metadata.finalizers) await cluster.patch(object, { metadata: { finalizers: null } });
      await cluster.remove(object);
      await cluster.waitForDeletion(object);
    }
  }

  /** Creates `objects` as Velero does by default: with the same names and annotations, new uids and no status. */
  async restore(objects: Json[], references: OwnerReferences): Promise<void> {
    const { cluster } = this.harness;
    for (
      const { status: _, metadata: { name, namespace, labels, annotations, finalizers, ...old }, ...body } of objects
    ) {
      const ownerReferences = [];
      for (const owner of references === "dropped" ? [] : old.ownerReferences ?? []) {
        const live = references === "renewed" &&
          await cluster.get({ ...owner, metadata: { namespace, name: owner.name } });
        ownerReferences.push({ ...owner, uid: live ? live.metadata.uid : owner.uid });
      }
      const object = { ...body, metadata: { name, namespace, labels, annotations, finalizers, ownerReferences } };
      if (body.kind === "Service") object.spec = omitClusterIps(body.spec);
      this.harness.network.monitor.addTraceLine(`the backup restores ${formatRef(object)}`);
      const { metadata: { uid } } = await cluster.create(object, "velero");
      if (references === "stale" && ownerReferences.length > 0) this.#collectable.set(formatRef(object), uid);
      this.harness.network.faultCount++;
    }
  }

  /**
   * Asserts that every child has its previous content, so that no pod restarted, and that every external object still
   * exists.
   */
  async assertStillServing(): Promise<void> {
    for (const child of this.children) {
      const live = await this.harness.cluster.get(child);
      assert(live, `${formatRef(child)} is gone`);
      const wasCollected = live.metadata.uid !== (this.#collectable.get(formatRef(child)) ?? live.metadata.uid);
      if (!wasCollected) assert.deepEqual(getContent(live), getContent(child), `${formatRef(child)} has changed`);
    }
    const uids = new Set(this.harness.external?.listObjects().map(({ metadata }) => metadata.uid));
    for (const object of this.remote) assert(uids.has(object.metadata.uid), `${formatRef(object)} is gone`);
  }
}

const omitClusterIps = ({ clusterIP: _clusterIp, clusterIPs: _clusterIps, ...spec }: Json) => spec;

function getContent({ metadata: _metadata, status: _status, ...body }: Json): Json {
  return body.kind === "Service" ? omitClusterIps(body.spec) : body;
}
