/** Synthetic uids, which a preview assigns to objects that the API server has not stored. */
import { sha256 } from "../util/json.ts";

const SYNTHETIC_UID_PREFIX = "00000000-0000-0000-";

/** Returns a uid derived from `id`, so that previews are deterministic. */
export function createSyntheticUid(id: string): string {
  const digits = sha256(id);
  return `${SYNTHETIC_UID_PREFIX}${digits.slice(0, 4)}-${digits.slice(4, 16)}`;
}

export function isSyntheticUid(uid: string): boolean {
  return uid.startsWith(SYNTHETIC_UID_PREFIX);
}
