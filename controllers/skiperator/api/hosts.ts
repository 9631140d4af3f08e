/** The routing fields that Applications and Routings share: host entries and `routingProvider`. */
import * as v from "valibot";
import { isDnsSubdomain, tryParseHostName } from "../../../lib/kube/mod.ts";
import { createFieldError, withDefault } from "../../../lib/schema/mod.ts";
import { markNew } from "./field_metadata.ts";

export const routingProvider = markNew(withDefault(
  v.picklist(["Legacy", "Standard"]),
  "Legacy",
  "Under --routing=istio: Legacy is Istio's own routing, and Standard is Gateway API",
));

/** A parsed `host` or `host+secret`. */
export interface HostEntry {
  readonly name: string;
  /** The TLS Secret that replaces a generated Certificate. */
  readonly secret: string | undefined;
}

/**
 * Parses `entry`, or throws `InvalidInput` for `field`. If `applicationName` is provided and `entry` has a path, the
 * error suggests a Routing that targets that Application.
 */
export function parseHostEntry(
  entry: string,
  field: string,
  acceptsUpperCase: boolean,
  applicationName?: string,
): HostEntry {
  const [rawHost = "", secret, ...rest] = entry.split("+");
  const [, host, path] = /^([^/:]+)(\/.+)$/.exec(rawHost.trim()) ?? [];
  if (applicationName && host && path) {
    const spec = `{hostname: ${host}, routes: [{pathPrefix: ${path}, targetApp: ${applicationName}}]}`;
    const rule = `has a path. Remove it here, and write a Routing: {kind: Routing, spec: ${spec}}`;
    throw createFieldError(field, entry, rule);
  }
  const { name, error } = tryParseHostName(rawHost);
  if (name === undefined) throw createFieldError(field, entry, error);
  if (!name.includes(".")) throw createFieldError(field, entry, "has no domain, as shop.example.com has");
  if (/\.\d[^.]*$/.test(name)) {
    throw createFieldError(field, entry, "is not a DNS name: its last label starts with a digit");
  }
  if (!acceptsUpperCase && /[A-Z]/.test(rawHost)) throw createFieldError(field, entry, "is not in lower case");
  if (secret !== undefined && (rest.length > 0 || !isDnsSubdomain(secret.trim()))) {
    throw createFieldError(field, entry, "does not end in one + and a Secret's name");
  }
  return { name, secret: secret?.trim() };
}
