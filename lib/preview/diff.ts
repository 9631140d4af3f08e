/** Implements `portico diff`: simulates the controllers on the objects of a live cluster. */
import type { Store } from "../cache/store.ts";
import { trimObject } from "../cache/trim.ts";
import type { RuntimeConfig } from "../contract/context.ts";
import type { FakeApiServer } from "../fake_apiserver/server.ts";
import type { Client } from "../kube/client.ts";
import { connect } from "../kube/connect.ts";
import { findConnection, type FindConnectionOptions } from "../kube/kubeconfig.ts";
import { listAll } from "../kube/listing.ts";
import { getResourceName } from "../kube/objects.ts";
import type { Binding } from "../runtime/binding.ts";
import { isRecord } from "../util/json.ts";
import { admitDocuments, type Input } from "./admission.ts";
import { type Change, listChanges } from "./changes.ts";
import { type Document, readDocuments } from "./files.ts";
import type { Finding } from "./findings.ts";
import { LiveCluster } from "./live_cluster.ts";
import { listSkippedNotes, type PreviewRequest } from "./render.ts";
import { Simulation } from "./simulation.ts";
import { DIFF_STRATEGY } from "./strategies.ts";

/** The maximum number of concurrent reconciles, each of which may wait for a dry run. */
const CONCURRENCY = 16;

export interface DiffRequest extends PreviewRequest {
  readonly cluster: FindConnectionOptions;
  readonly config: Omit<RuntimeConfig, "minorVersion">;
  /** The namespace of input objects that have none. The default is the namespace of the kubeconfig context. */
  readonly namespace: string | undefined;
}

function listNamespaceNames(documents: readonly Document[]): Set<unknown> {
  return new Set(
    documents.flatMap(({ value }) =>
      isRecord(value) && value.kind === "Namespace" && isRecord(value.metadata) ? [value.metadata.name] : []
    ),
  );
}

/** Lists the objects of each of `stores` that is not loaded yet, and adds them to the store and to `api`. */
async function loadStores(stores: readonly Store[], client: Client, api: FakeApiServer): Promise<void> {
  const unloaded = [...new Set(stores)].filter(({ availability }) => availability === "syncing");
  await Promise.all(unloaded.flatMap((store) =>
    store.partitions.map(async (partition) => {
      const { kind, scope: { name } } = store;
      const selection = { namespace: partition || undefined, name, metadataOnly: kind.onDemand };
      const { availability, objects } = await listAll(client, kind, selection);
      if (!kind.onDemand) { for (const object of objects) api.trackObject(kind, object, object.metadata); }
      store.beginList(partition)(objects.map((object) => trimObject(kind, object)), "");
      store.setAvailability(partition, availability === "forbidden" ? "lost" : availability);
    })
  ));
}

/**
 * Loads the caches of `simulation` from the cluster, and returns a finding for each kind that cannot be listed. The
 * primary kinds are listed first, so that a controller without objects needs no further RBAC permissions.
 */
async function readCluster(simulation: Simulation, client: Client, inputs: readonly Input[]): Promise<Finding[]> {
  const { bindings, api } = simulation;
  await loadStores(bindings.map(({ primary }) => primary.store), client, api);
  const findings: Finding[] = [];
  const inputKinds = new Set(inputs.map(({ kind }) => kind));
  const activeNames = new Set<string>();
  for (const { primary: { kind, store }, watch } of bindings) {
    if (inputKinds.has(kind) || store.availability === "forbidden" || store.keys().length > 0) {
      activeNames.add(watch.name);
    }
    if (store.availability !== "absent") continue;
    const outcome = inputKinds.has(kind)
      ? "The files are shown as if it did"
      : `The ${watch.name} controller would wait for it`;
    findings.push({ level: "note", message: `The cluster does not serve ${getResourceName(kind)}. ${outcome}` });
    if (inputKinds.has(kind)) store.partitions.forEach((partition) => store.setAvailability(partition, "ready"));
  }
  const activeBindings = bindings.filter(({ watch, primary }) =>
    activeNames.has(watch.name) && primary.store.availability !== "absent"
  );
  const listWatchedSources = ({ sources }: Binding): Binding["sources"] =>
    sources.filter((source) => source.watched !== false);
  await loadStores(activeBindings.flatMap(listWatchedSources).map(({ store }) => store), client, api);
  for (const binding of activeBindings) {
    for (
      const source of listWatchedSources(binding)
    ) {
      const { kind, store: { availability }, optional } = source;
      if (availability === "ready" || (availability === "absent" && optional)) continue;
      if (DIFF_STRATEGY.toleratesForbidden(source)) {
        findings.push({ level: "note", message: `You may not list ${getResourceName(kind)}, so they count as absent` });
        continue;
      }
      const cause = availability === "absent" ? "the cluster does not serve" : "you may not list";
      const message = `Cannot preview the ${binding.watch.name} controller: ${cause} ${getResourceName(kind)}`;
      findings.push({ level: "failed", message });
    }
  }
  return findings;
}

/** Returns the findings about `get` and dry-run requests that RBAC denied. */
function listPermissionFindings({ readForbidden, dryRunForbidden }: LiveCluster): Finding[] {
  const formatResources = (resources: Set<string>): string => [...resources].sort().join(", ");
  const findings: Finding[] = [];
  if (readForbidden.size > 0) {
    findings.push({
      level: "failed",
      message: `You may not read the ${formatResources(readForbidden)} that are needed`,
    });
  }
  if (dryRunForbidden.size > 0) {
    const message = `You may not request dry runs of ${
      formatResources(dryRunForbidden)
    }, so the server has not checked those changes`;
    findings.push({ level: "note", message });
  }
  return findings;
}

/** Returns the changes that `run` would make if the files of `request` were applied, and the findings. */
export async function diffCluster(request: DiffRequest): Promise<{ changes: Change[]; findings: Finding[] }> {
  const { documents, findings: fileFindings } = await readDocuments(request.paths);
  const connection = findConnection(request.cluster);
  const { client, minorVersion } = await connect(connection);
  const live = new LiveCluster(client, listNamespaceNames(documents));
  const simulation = new Simulation(request.controllers, {
    config: { ...request.config, minorVersion },
    strategy: DIFF_STRATEGY,
    backingCluster: live,
    concurrency: CONCURRENCY,
  });
  const admitted = await admitDocuments(documents, simulation.bindings, request.namespace ?? connection.namespace);
  const findings = [
    ...listSkippedNotes(request),
    ...fileFindings,
    ...admitted.findings,
    ...await readCluster(simulation, client, [...admitted.inputs.values()]),
    ...await simulation.applyInputs(admitted.inputs),
    ...await simulation.runUntilConverged(),
    ...listPermissionFindings(live),
  ];
  return { changes: listChanges(simulation), findings };
}
