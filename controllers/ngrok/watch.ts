/** The parts of the watch spec that the three modules share. */
import * as v from "valibot";
import type { Kind, Manifest } from "../../lib/kube/mod.ts";
import {
  buildStandardStatus,
  type EventMessage,
  type Outcome,
  type ServiceContext,
  type StatusUpdate,
} from "../../lib/mod.ts";
import { buildCrd, createKStatusEntries } from "../../lib/schema/mod.ts";
import { Account } from "./api/account.ts";
import { FINALIZER, type NgrokKind, type Owner } from "./kinds.ts";
import { options, type Settings, validateOptions } from "./options.ts";
import type { Report } from "./plan.ts";

export const sharedWatchSpec = {
  name: "ngrok",
  summary: "ngrok endpoints, domains and IP policies for TLSEdges (replaces part of the ngrok operator)",
  options,
  validateOptions,
  service: (settings: Settings, context: ServiceContext<NgrokKind>): Account => new Account(settings, context),
  finalizer: FINALIZER,
  getStatuses: (owner: Owner, outcome: Outcome, report: Report | undefined): StatusUpdate[] => [
    buildStandardStatus(owner, outcome, report?.getStatusFields?.(outcome)),
  ],
  getEvents: (report: Report, outcome: Outcome): EventMessage[] => report.getEvents(outcome),
};

export const upstreamController = {
  lease: "ngrok-ingress-controller-leader",
  images: ["kubernetes-ingress-controller"],
  ignoredFlags: [
    ...["server-addr", "region", "root-cas", "metadata", "controller-name", "manager-name"]
      .map((name) => `--${name} <value>`),
    "--use-experimental-gateway-api [boolean]",
  ],
};

interface CrdOptions {
  readonly description: string;
  readonly spec: v.GenericSchema;
  readonly status: { readonly entries: v.ObjectEntries };
  /** The JSONPath of each printer column, by heading. */
  readonly columns: Readonly<Record<string, string>>;
}

export async function buildCrds(kind: Kind, { status, columns, ...crdOptions }: CrdOptions): Promise<Manifest[]> {
  const paths = { ID: ".status.id", ...columns, Ready: '.status.conditions[?(@.type=="Ready")].status' };
  return [
    await buildCrd(kind, {
      ...crdOptions,
      status: v.object({ ...status.entries, ...createKStatusEntries() }),
      columns: [
        ...Object.entries(paths).map(([name, jsonPath]) => ({ name, type: "string" as const, jsonPath })),
        { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
      ],
    }),
  ];
}
