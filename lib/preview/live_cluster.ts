/** The backing cluster of `diff`. It receives reads and dry-run requests, and never a write. */
import { getBody } from "../fake_apiserver/identity.ts";
import type { BackingCluster, StoredObject } from "../fake_apiserver/server.ts";
import { APPLIED_ANNOTATION } from "../kube/annotations.ts";
import type { Query } from "../kube/api.ts";
import { type Client, getObjectPath } from "../kube/client.ts";
import { ApiError, hasStatusCode } from "../kube/errors.ts";
import { getResourceName, type Kind, type KubeObject, type ObjectRef } from "../kube/objects.ts";
import { getOwn, isJsonEqual, isRecord, type JsonRecord } from "../util/json.ts";

/** Returns the JSON merge patch that transforms `from` into `to`. */
function createMergePatch(from: unknown, to: unknown): unknown {
  if (!isRecord(from) || !isRecord(to)) return to ?? null;
  const keys = [...new Set([...Object.keys(from), ...Object.keys(to)])];
  return Object.fromEntries(
    keys.filter((key) => !isJsonEqual(getOwn(from, key), getOwn(to, key)))
      .map((key) => [key, createMergePatch(getOwn(from, key), getOwn(to, key))]),
  );
}

function getContent(object: StoredObject): JsonRecord & { readonly metadata: JsonRecord } {
  const { labels = {}, annotations = {} } = object.metadata;
  return { ...getBody(object), metadata: { labels, annotations } };
}

function omitAppliedHash(object: StoredObject): JsonRecord {
  const content = getContent(object);
  const annotations = { ...object.metadata.annotations, [APPLIED_ANNOTATION]: undefined };
  return { ...content, metadata: { ...content.metadata, annotations } };
}

export class LiveCluster implements BackingCluster {
  /** The resources for which a `get` request was forbidden. */
  readonly readForbidden = new Set<string>();
  /** The resources for which a dry-run request was forbidden. */
  readonly dryRunForbidden = new Set<string>();

  /**
   * `newNamespaces` contains the names of the Namespaces in the input files, which may not exist in the cluster yet.
   */
  constructor(private readonly client: Client, private readonly newNamespaces: ReadonlySet<unknown>) {}

  async get(kind: Kind, ref: ObjectRef): Promise<KubeObject | undefined> {
    try {
      return await this.client.get(kind, ref);
    } catch (error) {
      if (hasStatusCode(error, 403)) this.readForbidden.add(getResourceName(kind));
      throw error;
    }
  }

  query<T extends KubeObject>(kind: Kind<T>, query: Query): Promise<T[] | undefined> {
    return this.client.query(kind, query);
  }

  /**
   * Sends `next` as a dry-run create, or as a merge patch of `live`. The original apply request is not used, because a
   * takeover first moves fields between managers, and a dry run cannot depend on the result of another.
   */
  async dryRun(kind: Kind, live: StoredObject | undefined, next: StoredObject): Promise<KubeObject | undefined> {
    if (
      this.dryRunForbidden.has(getResourceName(kind)) ||
      (live && isJsonEqual(omitAppliedHash(live), omitAppliedHash(next)))
    ) return;
    const { name, namespace } = next.metadata;
    const path = getObjectPath(kind, next.metadata);
    const content = getContent(next);
    try {
      if (!live) {
        const { apiVersion } = kind;
        const object = { apiVersion, kind: kind.kind, ...content, metadata: { ...content.metadata, name, namespace } };
        return await this.#sendDryRun("POST", path.slice(0, path.lastIndexOf("/")), "application/json", object);
      }
      const patch = createMergePatch(getContent(live), content) as JsonRecord;
      const metadata = { ...patch.metadata as JsonRecord | undefined, resourceVersion: live.metadata.resourceVersion };
      return await this.#sendDryRun("PATCH", path, "application/merge-patch+json", { ...patch, metadata });
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (error.code === 403 && / cannot /.test(error.message)) this.dryRunForbidden.add(getResourceName(kind));
      else if (!this.#isDryRunArtifact(error, namespace)) throw error;
    }
  }

  #sendDryRun(method: string, path: string, type: string, body: object): Promise<KubeObject> {
    return this.client.request({ method, path: `${path}?dryRun=All`, body: { type, text: JSON.stringify(body) } });
  }

  /**
   * Returns whether the error is caused by the dry run itself: by the user's RBAC permissions, or by the absence of an
   * object that an earlier write would have created.
   */
  #isDryRunArtifact({ code, message }: ApiError, namespace: string | undefined): boolean {
    if (code === 404) return !message.startsWith("namespaces ") || this.newNamespaces.has(namespace);
    return code === 409 || /not currently held|does not support dry run/.test(message);
  }
}
