/**
 * Tells whether an Application's pod template has changed, from a hash of the one that was last applied. The stored
 * template cannot tell, since the API server and mutating admission add to it.
 */
import { findCurrentCondition } from "../../../lib/kube/mod.ts";
import type { JsonRecord } from "../../../lib/util/mod.ts";
import { computeFingerprint, getWorkloadAnnotation } from "../resources/application/live.ts";
import type { ParsedApplication } from "../resources/application/model.ts";
import { isEquivalent, normalizeQuantities, omitAdditions } from "../resources/pod/comparison.ts";
import { listImages, type PodTemplate, setImages } from "../resources/pod/template.ts";
import { getRetainedImage, isSpecEdited } from "./images.ts";

/**
 * On the workload. Until its first rollout, one that was written without this annotation has it on its Application
 * instead, since any write to a workload lets admission change the pods.
 */
export const TEMPLATE_HASH_ANNOTATION = "portico/template-hash";
/** Replaces the hash while a digest lookup is being retried, so that the lookup stays due after a restart. */
export const LOOKUP_PENDING = "pending";

const readBaseline = ({ object }: ParsedApplication): string | undefined =>
  object.metadata.annotations?.[TEMPLATE_HASH_ANNOTATION];

/** Without a hash, only a change that is certain counts: a wrong `true` would restart the pods. */
function differsFromStored(app: ParsedApplication, template: PodTemplate): boolean {
  const { object, live, settings } = app;
  const images = new Map(
    listImages(app).map((
      container,
    ) => [container.name, getRetainedImage({ ...app, isTemplateChanged: false }, container)]),
  );
  if (images.values().some((image) => image === undefined)) return true;
  const { conditions } = object.status ?? {};
  const isUnobserved = conditions?.some(({ type }) => type === "Ready") &&
    !findCurrentCondition(object, conditions, "Ready");
  const [built, stored] = [setImages(template, images), live?.spec?.template ?? {}];
  return (isSpecEdited(app) ?? isUnobserved ?? false) &&
    !isEquivalent(omitAdditions(built, settings), omitAdditions(stored, settings));
}

export function getRecordedHash(app: ParsedApplication): string | undefined {
  return getWorkloadAnnotation(app, TEMPLATE_HASH_ANNOTATION) ?? readBaseline(app);
}

/**
 * Returns the hash of `template`, which is the same for equal quantities in any notation. A stored hash may also cover
 * the quantities as written. If `recorded` is such a hash of `template`, it is returned, so that nothing is rewritten.
 */
export function computeTemplateHash(template: PodTemplate, recorded?: string): string {
  const hash = computeFingerprint(normalizeQuantities(template));
  return recorded !== undefined && recorded !== hash && recorded === computeFingerprint(template) ? recorded : hash;
}

export function isTemplateChanged(app: ParsedApplication, template: PodTemplate, hash: string): boolean {
  if (!app.live || app.isAdopting) return true;
  const recorded = getRecordedHash(app);
  // Such a workload has had the defaults, and gets them back if its annotations were removed.
  return recorded === undefined ? app.qualifiesForProbe || differsFromStored(app, template) : recorded !== hash;
}

/** A merge patch of the Application's annotations. `hash` is absent if the workload is to record its own. */
export function buildBaselinePatch(app: ParsedApplication, hash: string | undefined): JsonRecord {
  if (hash !== undefined) return { [TEMPLATE_HASH_ANNOTATION]: hash };
  const isObsolete = readBaseline(app) !== undefined &&
    getWorkloadAnnotation(app, TEMPLATE_HASH_ANNOTATION) !== undefined;
  return isObsolete ? { [TEMPLATE_HASH_ANNOTATION]: null } : {};
}
