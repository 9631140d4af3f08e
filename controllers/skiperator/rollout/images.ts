/** Decides which images a workload runs. A tag is looked up only when an edit of the spec changes the pods. */
import { getAppliedHash, type StringMap } from "../../../lib/kube/mod.ts";
import { type EventMessage, warning, wasEdited } from "../../../lib/mod.ts";
import { quote, sha256 } from "../../../lib/util/mod.ts";
import { findLiveContainer, getSpecFingerprint, getWorkloadAnnotation } from "../resources/application/live.ts";
import type { ComparedApplication, LiveWorkload, ParsedApplication } from "../resources/application/model.ts";
import { isIgnored } from "../resources/metadata.ts";
import { listImages } from "../resources/pod/template.ts";
import type { DigestResult, LookupFailure, PendingLookup } from "./lookup.ts";

/** The fingerprint of the spec for which the tags were last looked up. */
const IMAGE_CHOSEN_FOR = "portico/image-chosen-for";
/** The image as Portico applied it. Mutating admission may store a different one in the pod template. */
const PINNED_IMAGE = "portico/pinned-image";

/** A container's name, and the image that the spec gives it. */
export interface ContainerImage {
  readonly name: string;
  readonly image: string;
}

const isPinnable = ({ settings, cluster }: ParsedApplication, { image }: ContainerImage): boolean =>
  settings.resolveDigests && !cluster.usesLocalImages && !image.includes("@");
const getPinAnnotationKey = ({ app }: ParsedApplication, { name }: ContainerImage): string =>
  name === app ? PINNED_IMAGE : `${PINNED_IMAGE}-${sha256(name).slice(0, 8)}`;

function filterSpecImage(container: ContainerImage, image: string | undefined): string | undefined {
  return image === container.image || image?.startsWith(`${container.image}@`) ? image : undefined;
}

/**
 * Returns whether the spec differs from the one for which the workload was written, or `undefined` if that is not
 * recorded.
 */
export function isSpecEdited(app: ParsedApplication): boolean | undefined {
  const recordedFingerprint = getWorkloadAnnotation(app, IMAGE_CHOSEN_FOR);
  return recordedFingerprint === undefined ? undefined : recordedFingerprint !== getSpecFingerprint(app);
}

/** Returns whether an edit of the spec has changed the pod template. */
function hasSpecChanged(app: ComparedApplication): boolean {
  return app.isTemplateChanged && (isSpecEdited(app) ?? false);
}

/**
 * Returns `specImage` with the digest of `stored`, if admission rewrote the one into the other. It is for a workload
 * that does not record its pinned image.
 */
function getImageBeforeAdmission(
  app: ComparedApplication,
  specImage: string,
  live: LiveWorkload,
  stored: string,
): string | undefined {
  if (hasSpecChanged(app) || specImage.includes("@")) return undefined;
  const [name = "", digest] = stored.split("@");
  if (getWorkloadAnnotation(app, IMAGE_CHOSEN_FOR) === undefined) {
    // The spec for which the workload was written is unknown, so only the registry may differ, and Portico cannot have
    // pinned it.
    const path = specImage.replace(/^[^/]*[.:][^/]*\//, "");
    if (![`/${path}`, `/${path}:latest`].some((end) => name.endsWith(end))) return undefined;
    if (digest && getAppliedHash(live)) return undefined;
  }
  return digest ? `${specImage}@${digest}` : specImage;
}

/**
 * Returns the image to apply so that `container` keeps running its current one, or `undefined` if that is no longer the
 * spec's image.
 */
export function getRetainedImage(app: ComparedApplication, container: ContainerImage): string | undefined {
  const { list = "", container: liveContainer } = findLiveContainer(app, container.name) ?? {};
  const stored = liveContainer?.image;
  if (!app.live || !stored) return undefined;
  if (filterSpecImage(container, stored)) return stored;
  if (wasEdited(app.live, ["spec", "template", "spec", list, container.name, "image"], ["spec", "selector"])) {
    return undefined;
  }
  const pinned = getWorkloadAnnotation(app, getPinAnnotationKey(app, container));
  return pinned ? filterSpecImage(container, pinned) : getImageBeforeAdmission(app, container.image, app.live, stored);
}

/** Returns the image that `container` runs now, as it was before admission. */
export function getRunningImage(app: ParsedApplication, container: ContainerImage): string | undefined {
  return getWorkloadAnnotation(app, getPinAnnotationKey(app, container)) ??
    findLiveContainer(app, container.name)?.container.image;
}

/**
 * Returns whether the tag of `container` must be looked up. A restart, a restore or a takeover never causes a lookup.
 */
export function needsDigest(app: ComparedApplication, container: ContainerImage): boolean {
  if (!isPinnable(app, container) || (app.live && isIgnored(app.live))) return false;
  return !getRetainedImage(app, container) || hasSpecChanged(app);
}

/**
 * Returns the lookup to retry after `failure`, or `undefined` to use the tag as written. Such a tag is pulled on each
 * start, and pinning it later would restart the pods needlessly. So a lookup stays pending indefinitely only with
 * `hasOldDigest`, and only a reachable registry delays an unpinned tag.
 */
function createPendingLookup(
  { image }: ContainerImage,
  failure: LookupFailure,
  hasOldDigest: boolean,
): PendingLookup | undefined {
  const { message, isTransient, isBusy, isTagMissing, retryAt, deadline } = failure;
  const now = performance.now();
  if (isTagMissing) {
    const problem = warning(
      "ImageTagNotFound",
      `The registry has no ${quote(image)}, so the rollout waits and the tag is looked up again`,
    );
    return { problem, isTransient: true, retryInMs: Math.max(1, Math.ceil(retryAt - now)), delaysRollout: true };
  }
  const delaysRollout = now < deadline && (hasOldDigest ? isTransient : isBusy);
  if (!hasOldDigest && !delaysRollout) return undefined;
  return {
    problem: warning("DigestLookupFailed", `Cannot look up ${quote(image)}, and will try again: ${message}`),
    isTransient,
    retryInMs: Math.max(1, Math.ceil((delaysRollout ? Math.min(retryAt, deadline) : retryAt) - now)),
    delaysRollout,
  };
}

export interface ChosenImages {
  readonly pending: readonly PendingLookup[];
  /** The annotations for the workload. */
  readonly annotations: StringMap;
  /** The Events to record once the workload has been written. */
  readonly events: readonly EventMessage[];
  /** The images to apply, by container name. */
  readonly images: ReadonlyMap<string, string>;
}

/** Returns the images for the next write of the workload. `results` is keyed by container name. */
export function chooseImages(app: ComparedApplication, results: ReadonlyMap<string, DigestResult>): ChosenImages {
  const images = new Map<string, string>();
  const pending: PendingLookup[] = [];
  const events: EventMessage[] = [];
  const annotations: Record<string, string> = {};
  const containers = listImages(app);
  for (const container of containers) {
    const { digest, failure } = results.get(container.name) ?? {};
    const pinned = getWorkloadAnnotation(app, getPinAnnotationKey(app, container));
    const image = digest
      ? `${container.image}@${digest}`
      : getRetainedImage(app, container) ?? filterSpecImage(container, pinned) ?? container.image;
    const runningImage = getRunningImage(app, container);
    if (digest && runningImage && !runningImage.endsWith(`@${digest}`)) {
      events.push({ reason: "NewDigest", message: `Container ${container.name} rolls out ${image}` });
    }
    const hasDigest = image !== container.image;
    images.set(container.name, image);
    pending.push(
      ...[(failure && createPendingLookup(container, failure, hasDigest && hasSpecChanged(app))) ?? []].flat(),
    );
    // A workload that stores the image as applied is not written only to add the annotation.
    const isRecorded = hasDigest &&
      (pinned !== undefined || image !== findLiveContainer(app, container.name)?.container.image);
    if (isRecorded) annotations[getPinAnnotationKey(app, container)] = image;
  }
  if (containers.some((container) => isPinnable(app, container))) {
    // The earlier fingerprint keeps the lookup due, also after a restart.
    annotations[IMAGE_CHOSEN_FOR] = (pending.length > 0 && getWorkloadAnnotation(app, IMAGE_CHOSEN_FOR)) ||
      getSpecFingerprint(app);
  }
  return { images, pending, annotations, events };
}
