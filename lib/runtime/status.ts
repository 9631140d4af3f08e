/** Writes the statuses that the watch spec's `getStatuses` returns. */
import type { Group } from "../contract/context.ts";
import type { Api } from "../kube/api.ts";
import { getObjectKey, type KubeObject } from "../kube/objects.ts";
import { isJsonEqual } from "../util/json.ts";
import type { Binding } from "./binding.ts";
import type { ReconcileRecord } from "./reconcile_record.ts";
import { pruneBySchema, StatusSchema } from "./status_schema.ts";
import type { Writer } from "./writer.ts";

type WithStatus = KubeObject & { readonly status?: object };

export class StatusWriter {
  /** It is `undefined` unless Portico supplies the CRD of the primary kind. */
  readonly schema: StatusSchema | undefined;

  constructor(private readonly binding: Binding, private readonly writer: Writer, api: Api) {
    this.schema = binding.watch.install?.crds && new StatusSchema(binding.primary.kind, api);
  }

  /** Writes the statuses for `record` and `report`. If `skipsPrimary` is true, the primary object's is not written. */
  async writeAll(record: ReconcileRecord, report: unknown, skipsPrimary: boolean): Promise<void> {
    const subject = record.group ?? record.primary;
    if (!subject) return;
    // The erased watch spec types its subject as a group. `controller()` has checked the actual type.
    const updates = this.binding.watch.getStatuses?.(subject as Group<KubeObject>, record, report) ?? [];
    const skippedUid = skipsPrimary ? record.primary?.metadata.uid : undefined;
    await Promise.all(
      updates.filter(({ object }) => object.metadata.uid !== skippedUid)
        .map(({ object, status }) => this.#write(record, object, status)),
    );
  }

  async #write(record: ReconcileRecord, object: WithStatus, status: object): Promise<void> {
    if (isJsonEqual(object.status ?? {}, status)) return;
    const kind = this.binding.getKind(object);
    const schema = kind === this.binding.primary.kind ? await this.schema?.get() : undefined;
    if (schema === null || (schema && isJsonEqual(object.status ?? {}, pruneBySchema(schema, status)))) return;
    const step = { verb: "write the status of", kind: kind.kind, name: getObjectKey(object.metadata), about: object };
    await record.runStep(step, async () => {
      const operation = { op: "add", path: "/status", value: status } as const;
      const written = await this.writer.jsonPatch(record.reconcileKey, kind, object, [operation], record.leader);
      if (object === record.primary) record.primary = written;
      return "updated";
    });
  }
}
