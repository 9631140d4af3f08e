/** Registry mirrors: URLs that receive a registry's requests. */
import { splitAssignment } from "../../../lib/schema/mod.ts";
import { quote } from "../../../lib/util/mod.ts";
import { normalizeRegistry } from "./reference.ts";

export interface Mirror {
  readonly registry: string;
  readonly url: string;
}

export function parseMirror(input: string): Mirror {
  const [registry, address] = splitAssignment(input);
  const url = URL.parse(address);
  if (url?.username || url?.password) throw new Error("a mirror's URL cannot contain credentials: use a pull secret");
  if (!/^[^/]+$/.test(registry) || !url || !/^https?:$/.test(url.protocol)) {
    throw new Error(`${quote(input)} is not HOST=URL, such as docker.io=https://mirror.example.com`);
  }
  return { registry: normalizeRegistry(registry), url: url.origin + url.pathname.replace(/(\/v2)?\/*$/, "") };
}
