/** Implements `portico render`: simulates the controllers on input files, without a cluster. */
import type { RuntimeConfig } from "../contract/context.ts";
import type { SelectedController } from "../contract/controller.ts";
import { getBody } from "../fake_apiserver/identity.ts";
import { EMPTY_CLUSTER } from "../fake_apiserver/server.ts";
import { formatObjectRef, type Kind, type KubeObject } from "../kube/objects.ts";
import type { Strategy } from "../runtime/environment.ts";
import { isJsonEqual, type JsonRecord } from "../util/json.ts";
import { compareStrings, formatCount } from "../util/strings.ts";
import { admitDocuments, type Input } from "./admission.ts";
import { describeChange } from "./changes.ts";
import { type Document, readDocuments } from "./files.ts";
import type { Finding } from "./findings.ts";
import { toDisplayObject } from "./masking.ts";
import { type ExternalChange, Simulation } from "./simulation.ts";
import { RENDER_STRATEGY } from "./strategies.ts";

export interface PreviewRequest {
  readonly paths: readonly string[];
  readonly controllers: readonly SelectedController[];
  /** For each controller that is not run, the reason. */
  readonly skipped: readonly string[];
}

export interface RenderRequest extends PreviewRequest {
  readonly config: RuntimeConfig;
  readonly namespace: string;
}

export interface Rendered {
  /** The kind, namespace and name of the object whose reconcile generated `object`. */
  readonly source: string;
  readonly object: JsonRecord;
}

export function listSkippedNotes({ skipped }: PreviewRequest): Finding[] {
  return skipped.map((reason) => ({ level: "note", message: `Skipped. ${reason}` }));
}

/** Formats an external change as a Kubernetes object, so that tools that read a stream of manifests accept it. */
function renderExternalChange({ controller, subject, action: { verb, kind, name, after } }: ExternalChange): Rendered {
  const metadata = { name, namespace: subject.metadata.namespace };
  const object = {
    apiVersion: "portico/preview",
    kind: "Request",
    metadata,
    controller,
    verb,
    resource: kind,
    body: after,
  };
  return { source: formatObjectRef(subject), object };
}

/** A generated child whose display form is computed on access, so that the whole output is never in memory at once. */
class RenderedChild implements Rendered {
  constructor(readonly source: string, private readonly kind: Kind, private readonly stored: KubeObject) {}

  get object(): JsonRecord {
    return toDisplayObject(this.kind, this.stored);
  }
}

function listRendered({ api, externalChanges }: Simulation): Rendered[] {
  const children = [...api.entries.keys()].sort().flatMap((id) => {
    const { kind, current, parentTitle } = api.entries.get(id) ?? {};
    return kind && current && parentTitle ? [new RenderedChild(parentTitle, kind, current)] : [];
  });
  return [...children, ...externalChanges.map(renderExternalChange)].sort((a, b) => compareStrings(a.source, b.source));
}

/** Returns a note for each of `inputs` that `run` would modify or delete. */
function listInputNotes({ api }: Simulation, inputs: ReadonlyMap<string, Input>): Finding[] {
  return [...inputs].flatMap(([id, { origin }]): Finding[] => {
    const entry = api.entries.get(id);
    if (
      !entry?.before ||
      (entry.current && (entry.parentTitle || isJsonEqual(getBody(entry.before), getBody(entry.current))))
    ) {
      return [];
    }
    const change = describeChange(entry);
    const message = change?.after
      ? `Portico would change it to ${JSON.stringify(getBody(change.after))}`
      : "It would be deleted";
    return [{ level: "note", origin, about: formatObjectRef(entry.before), message }];
  });
}

export interface RenderResult {
  readonly rendered: readonly Rendered[];
  readonly findings: readonly Finding[];
}

/** Returns the objects that the controllers generate from `documents`, and the findings. */
export async function renderDocuments(
  documents: readonly Document[],
  { controllers, config, namespace, strategy }: Omit<RenderRequest, "paths" | "skipped"> & {
    readonly strategy: Strategy;
  },
): Promise<RenderResult> {
  // A single worker makes the output deterministic, and there are no API requests to overlap.
  const simulation = new Simulation(controllers, { config, strategy, backingCluster: EMPTY_CLUSTER, concurrency: 1 });
  for (const store of simulation.cache.stores) {
    for (const partition of store.partitions) store.setAvailability(partition, "ready");
  }
  const admitted = await admitDocuments(documents, simulation.bindings, namespace);
  const findings = [
    ...admitted.findings,
    ...await simulation.applyInputs(admitted.inputs),
    ...await simulation.runUntilConverged(),
    ...listInputNotes(simulation, admitted.inputs),
  ];
  const rendered = listRendered(simulation);
  if (rendered.length === 0) {
    findings.push({ level: "note", message: `Nothing is generated from ${formatCount(documents.length, "object")}` });
  }
  return { rendered, findings };
}

/** Reads the files of `request`, and returns the objects that the controllers generate from them, and the findings. */
export async function renderFiles(request: RenderRequest): Promise<RenderResult> {
  const { documents, findings: fileFindings } = await readDocuments(request.paths);
  const { rendered, findings } = await renderDocuments(documents, { ...request, strategy: RENDER_STRATEGY });
  return { rendered, findings: [...listSkippedNotes(request), ...fileFindings, ...findings] };
}
