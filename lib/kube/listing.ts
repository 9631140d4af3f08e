/** Lists a kind completely, for commands that read the cluster once. */
import { getErrorMessage } from "../util/strings.ts";
import type { Client, Selection } from "./client.ts";
import { ConfigError, hasStatusCode } from "./errors.ts";
import { getResourceName, type Kind, type KubeObject } from "./objects.ts";

export interface Listing {
  readonly availability: "ready" | "absent" | "forbidden";
  readonly objects: readonly KubeObject[];
}

/** The caller retains every object, so small pages would save no memory. */
const LARGE_PAGES = { limit: 5000, pageLength: 4_000_000 };

/** Resolves to all objects of `kind` in `selection`. The listing is empty if the kind is forbidden or not served. */
export async function listAll(client: Client, kind: Kind, selection: Selection): Promise<Listing> {
  try {
    return { availability: "ready", objects: (await client.list(kind, selection, LARGE_PAGES)).items };
  } catch (cause) {
    if (hasStatusCode(cause, 403, 404)) {
      return { availability: cause.code === 403 ? "forbidden" : "absent", objects: [] };
    }
    throw new ConfigError(`Cannot list ${getResourceName(kind)}: ${getErrorMessage(cause)}`, { cause });
  }
}
