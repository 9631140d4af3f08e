/** Parses image references with the grammar of the distribution project. */
import { quote } from "../../../lib/util/mod.ts";

export const DOCKER_HUB = "docker.io";

export interface ImageReference {
  /** A host, with an optional port. */
  readonly registry: string;
  readonly repository: string;
  readonly tag: string;
}

const MAX_REFERENCE_LENGTH = 512;
const REGISTRY_PATTERN = /^([a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])(:\d+)?$/i;
const PATH_COMPONENT_PATTERN = /^[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*$/;
const DIGEST_PATTERN = /^[a-z][\w+.-]*:[0-9a-f]{32,}$/i;
const TAG_PATTERN = /^\w[\w.-]{0,127}$/;

export function normalizeRegistry(host: string): string {
  return host.toLowerCase().replace(/:443$/, "").replace(/^(index|registry-1)\.docker\.io$/, DOCKER_HUB);
}

/** Parses `image`, which has no digest, or throws if it is invalid. The returned parts need no escaping in a URL. */
export function parseImageReference(image: string): ImageReference {
  const colonIndex = image.lastIndexOf(":");
  const [name, tag] = colonIndex > image.lastIndexOf("/")
    ? [image.slice(0, colonIndex), image.slice(colonIndex + 1)]
    : [image, "latest"];
  const [first = "", ...rest] = name.split("/");
  const hasHost = rest.length > 0 && (/[.:A-Z]/.test(first) || first === "localhost");
  const registry = hasHost ? normalizeRegistry(first) : DOCKER_HUB;
  const path = hasHost ? rest : [first, ...rest];
  const isValid = image.length <= MAX_REFERENCE_LENGTH && REGISTRY_PATTERN.test(registry) && TAG_PATTERN.test(tag) &&
    path.every((part) => PATH_COMPONENT_PATTERN.test(part));
  if (!isValid) throw new Error(`${quote(image)} is not an image reference`);
  if (registry === DOCKER_HUB && path.length === 1) path.unshift("library");
  return { registry, repository: path.join("/"), tag };
}

/** Returns whether `image` is a valid name with an optional tag and an optional digest. */
export function isImageReference(image: string): boolean {
  const [name = "", ...digests] = image.split("@");
  try {
    parseImageReference(name);
    return digests.length <= 1 && digests.every((digest) => DIGEST_PATTERN.test(digest));
  } catch {
    return false;
  }
}
