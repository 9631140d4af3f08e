/** Reads the pods of one workload, and their Events, from the API server. Neither kind is watched. */
import { CoreEvent, formatSelector, Pod, type PodDiagnosisOptions, type StringMap } from "../../../lib/kube/mod.ts";
import { type Reader, type Source, source } from "../../../lib/mod.ts";

export type PodReader = Reader<typeof Pod | typeof CoreEvent>;

export function getPodSources({ deleted = false } = {}): Source<typeof Pod | typeof CoreEvent>[] {
  return [
    source(Pod, { watched: false, queried: true, deleted }),
    source(CoreEvent, { watched: false, queried: true }),
  ];
}

/** Resolves to the pods that have `labels`, or to an empty list if the request is forbidden. */
export async function listPods(
  reader: Reader<typeof Pod>,
  namespace: string,
  labels: StringMap | undefined,
): Promise<Pod[]> {
  return await reader.query(Pod, { namespace, labelSelector: formatSelector(labels) }) ?? [];
}

export function createDiagnosisOptions(reader: PodReader): PodDiagnosisOptions {
  return {
    now: Date.now(),
    listEvents: async ({ metadata: { namespace = "", uid } }) =>
      await reader.query(CoreEvent, { namespace, fieldSelector: `involvedObject.uid=${uid}` }) ?? [],
  };
}
