/** Portico with one small controller whose objects list their own children, to test the runtime in isolation. */
import * as v from "valibot";
import { main } from "../../../lib/cli/mod.ts";
import { ConfigMap, Deployment, Ingress, type Kind, Secret, Service } from "../../../lib/kube/mod.ts";
import {
  buildStandardStatus,
  child,
  type Context,
  controller,
  defineWatch,
  ownedSource,
  type Plan,
  source,
} from "../../../lib/mod.ts";
import { buildCrd, createKStatusEntries } from "../../../lib/schema/mod.ts";
import type { Json } from "../../support/mod.ts";

const Widget: Kind<Json> = { apiVersion: "test.example.com/v1", kind: "Widget", plural: "widgets" };
const KINDS: Record<string, Kind<Json>> = { ConfigMap, Deployment, Secret, Service };

interface Report {
  readonly copied: string;
}

const watch = defineWatch({
  name: "sample",
  summary: "Creates the children that a Widget lists",
  options: {},
  for: source(Widget, { statusWritten: true }),
  owns: () => [
    ownedSource(ConfigMap, {}, { getOwnerKey: ({ metadata }) => metadata.annotations?.owner }),
    ownedSource(
      Deployment,
      {},
      { canAdopt: () => true, exclusiveFields: [["spec"]], releasedFields: [["spec", "replicas"]] },
    ),
    ownedSource(Service, {}, { canAdopt: () => true, exclusiveFields: [["spec"]] }),
    Secret,
  ],
  finalizer: "test.example.com/finalizer",
  getStatuses: (widget, outcome, report: Report | undefined) => [buildStandardStatus(widget, outcome, report)],
  getEvents: () => [{ reason: "Wrote", message: "Something was written" }],
  install: {
    crds: async () => [
      await buildCrd(Widget, {
        description: "A test object",
        spec: v.pipe(
          v.unknown(),
          v.metadata({ crd: { type: "object", "x-kubernetes-preserve-unknown-fields": true } }),
        ),
        status: v.object({ copied: v.optional(v.string()), ...createKStatusEntries() }),
      }),
    ],
  },
});

async function reconcile(widget: Json, { cache }: Context<typeof watch>): Promise<Plan<Report>> {
  const { children: desired = [], copyFrom, explode, readsIngress, replaces } = widget.spec;
  const { namespace } = widget.metadata;
  if (explode) throw new TypeError("the controller has a bug");
  if (readsIngress) cache.get(Ingress as never, { namespace, name: "any" });
  const copied = copyFrom ? (await cache.load(ConfigMap, { namespace, name: copyFrom }))?.data?.value : undefined;
  const children = desired.map(({ kind, ...rest }: Json) =>
    child(
      KINDS[kind]!,
      { ...rest, metadata: { namespace, ...rest.metadata } },
    )
  );
  return {
    finalizer: false,
    children,
    prune: () => replaces ? { replacedBy: children } : true,
    report: { copied: copied ?? "" },
  };
}

Deno.exit(await main(Deno.args, [controller({ watch, reconcile })]));
