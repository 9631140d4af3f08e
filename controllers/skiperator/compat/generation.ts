/**
 * Decides whether an Application has the profile of Skiperator 1 or of Skiperator 2. Only an edit by its owner moves it
 * to generation 2.
 */
import {
  getAppliedHash,
  getOwnerAnnotation,
  type KubeObject,
  type Service,
  type StringMap,
} from "../../../lib/kube/mod.ts";
import type { Problem } from "../../../lib/mod.ts";
import { createFieldError } from "../../../lib/schema/mod.ts";
import { type ApplicationSpec, usesNewField } from "../api/application.ts";
import { type Application, detectCrdVariant } from "../api/kinds.ts";
import type { LiveWorkload } from "../resources/application/model.ts";
import { hasBeenSynced } from "../resources/mesh/membership.ts";
import { CONTROLLER_LABEL, FINALIZER } from "../resources/metadata.ts";
import type { CompatibilityProfile } from "../resources/profile.ts";
import { SKIPERATOR_1, SKIPERATOR_2 } from "./profiles.ts";

/** The user sets this annotation. */
const REQUESTED_ANNOTATION = "portico/generation";
/** Portico sets this annotation, so that the generation survives a restore and the deletion of the Deployment. */
const SERVED_ANNOTATION = "portico/served-generation";

const hasStandardLabels = ({ metadata }: KubeObject): boolean => metadata.labels?.[CONTROLLER_LABEL] !== undefined;

export function getWorkloadProfile(live: LiveWorkload): CompatibilityProfile {
  // Admission can drop capabilities too, so for a workload that Portico applied, that alone is not evidence.
  if (getAppliedHash(live)) {
    return getOwnerAnnotation(live) !== undefined && hasStandardLabels(live) && dropsAllCapabilities(live)
      ? SKIPERATOR_2
      : SKIPERATOR_1;
  }
  return dropsAllCapabilities(live) ? SKIPERATOR_2 : SKIPERATOR_1;
}

function dropsAllCapabilities({ metadata, spec }: LiveWorkload): boolean {
  const main = spec?.template.spec?.containers.find(({ name }) => name === metadata.name);
  return main?.securityContext?.capabilities?.drop?.includes("ALL") ?? false;
}

export interface ProfileInputs {
  /** The Application's own workload and Service, if they exist. */
  readonly live: LiveWorkload | undefined;
  readonly service: Service | undefined;
  readonly isMeshed: boolean;
}

/**
 * Returns the profile of `application`. `isAssumed` means that only the CRD variant decided it. Throws `InvalidInput`.
 */
export function resolveProfile(
  application: Application,
  spec: ApplicationSpec,
  { live, service, isMeshed }: ProfileInputs,
): { profile: CompatibilityProfile; isAssumed?: true } {
  const { annotations, finalizers } = application.metadata;
  const [requested, served] = [annotations?.[REQUESTED_ANNOTATION]?.trim(), annotations?.[SERVED_ANNOTATION]];
  if (requested && requested !== "1" && requested !== "2") {
    throw createFieldError(`Annotation ${REQUESTED_ANNOTATION}`, requested, 'is neither "1" nor "2"');
  }
  if (requested === "2" || usesNewField(spec) || served === "2") return { profile: SKIPERATOR_2 };
  if (served === "1") return { profile: SKIPERATOR_1 };
  if (live) return { profile: getWorkloadProfile(live) };
  if (requested === "1") return { profile: SKIPERATOR_1 };
  const isUnedited = (application.metadata.generation ?? 1) === 1;
  // A finalizer alone may be left from a failed first reconcile, unless the Application was restored with it.
  const wasServed = finalizers?.includes(FINALIZER) && (hasBeenSynced(application) || isUnedited);
  const remnant = service ?? (wasServed ? application : undefined);
  if (remnant) return { profile: hasStandardLabels(remnant) ? SKIPERATOR_2 : SKIPERATOR_1 };
  if (!isMeshed) return { profile: SKIPERATOR_2 };
  return { profile: detectCrdVariant(application) === "skiperator-1" ? SKIPERATOR_1 : SKIPERATOR_2, isAssumed: true };
}

export function buildGenerationAnnotation(profile: CompatibilityProfile): StringMap {
  return { [SERVED_ANNOTATION]: profile === SKIPERATOR_1 ? "1" : "2" };
}

export function hasGenerationAnnotation({ metadata }: Application): boolean {
  return metadata.annotations?.[SERVED_ANNOTATION] !== undefined;
}

/** The note for `render`, which cannot read the installed CRD. */
export const ASSUMED_GENERATION: Problem = {
  level: "note",
  reason: "GenerationAssumed",
  message:
    `It is shown as generation 2, as a new Application under Portico's CRD is. Annotate it ${REQUESTED_ANNOTATION}: "1" for the other`,
};

/** The reasons for a reconcile of an Application that ends before its profile is known. */
export const INITIAL_REASONS = SKIPERATOR_1.reasons;

/** Returns the profile under which `application` was last served. It needs no other object. */
export function getRecordedProfile({ metadata }: Application): CompatibilityProfile {
  return metadata.annotations?.[SERVED_ANNOTATION] === "2" ? SKIPERATOR_2 : SKIPERATOR_1;
}
