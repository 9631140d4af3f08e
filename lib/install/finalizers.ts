/** Removes one controller's finalizer from its objects, and changes nothing else. */
import pLimit from "p-limit";
import { toSource } from "../contract/source.ts";
import type { WatchSpec } from "../contract/watch.ts";
import type { Client } from "../kube/client.ts";
import { hasStatusCode } from "../kube/errors.ts";
import { formatObjectRef, getResourceName, type Kind, type KubeObject } from "../kube/objects.ts";

import { getErrorMessage } from "../util/strings.ts";

export interface ReleaseOptions {
  /** The namespaces to process. An empty list means the whole cluster. */
  readonly watchNamespace: readonly string[];
  readonly dryRun: boolean;
  readonly skipCleanUp: boolean;
}

export interface ReleaseOutcome {
  readonly subject: string;
  readonly error?: string;
}

const MAX_CONCURRENCY = 16;
const MAX_ATTEMPTS = 5;

/**
 * Lists the metadata of the objects of `kind` in `namespace`. Returns an empty list if the cluster does not serve the
 * kind.
 */
async function listObjects(client: Client, kind: Kind, namespace: string | undefined): Promise<KubeObject[]> {
  try {
    return (await client.list(kind, { namespace, metadataOnly: true })).items;
  } catch (error) {
    if (hasStatusCode(error, 404)) return [];
    throw error;
  }
}

/**
 * Removes the watch spec's finalizer, and returns an outcome for each object that had it and for each list request that
 * failed.
 */
export async function releaseFinalizers(
  client: Client,
  { finalizer, for: primary }: WatchSpec,
  { watchNamespace, dryRun, skipCleanUp }: ReleaseOptions,
): Promise<ReleaseOutcome[]> {
  if (!finalizer) return [];
  const { kind } = toSource(primary);
  const hasFinalizer = (object: KubeObject | undefined): object is KubeObject =>
    object?.metadata.finalizers?.includes(finalizer) ?? false;

  const removeFinalizer = async ({ metadata }: KubeObject, attempt = 1): Promise<void> => {
    if (metadata.deletionTimestamp && !skipCleanUp) {
      throw new Error("it is being deleted, and not yet cleaned up. Let Portico finish, or pass --skip-clean-up");
    }
    if (dryRun) return;
    const finalizers = metadata.finalizers?.filter((name) => name !== finalizer);
    try {
      // The `resourceVersion` precondition prevents the removal of a finalizer that was added concurrently.
      await client.patch(kind, metadata, { metadata: { resourceVersion: metadata.resourceVersion, finalizers } });
    } catch (error) {
      if (!hasStatusCode(error, 404, 409) || attempt === MAX_ATTEMPTS) throw error;
      const live = await client.get(kind, metadata);
      if (hasFinalizer(live)) await removeFinalizer(live, attempt + 1);
    }
  };

  const limit = pLimit(MAX_CONCURRENCY);
  const releaseObject = (object: KubeObject): Promise<ReleaseOutcome> => {
    const subject = formatObjectRef(object);
    return limit(() => removeFinalizer(object)).then(
      () => ({ subject }),
      (error) => ({ subject, error: getErrorMessage(error) }),
    );
  };
  const outcomes = (watchNamespace.length > 0 ? watchNamespace : [undefined]).map((namespace) =>
    listObjects(client, kind, namespace).then(
      (objects) => Promise.all(objects.filter(hasFinalizer).map(releaseObject)),
      (error) => [{ subject: getResourceName(kind), error: getErrorMessage(error) }],
    )
  );
  return (await Promise.all(outcomes)).flat();
}
