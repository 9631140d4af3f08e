/**
 * Defers the update of a pod template that Skiperator wrote, if applying Portico's would restart the pods although the
 * spec has not changed. Until the pods must be replaced anyway, the workload is updated by patches that omit the template.
 *
 * There are two causes. Any apply drops a variable that Skiperator wrote twice, and the releases of Skiperator 2 write
 * templates that differ slightly from each other and from Portico's.
 */
import { findCurrentCondition, getAppliedHash, type StringMap } from "../../../lib/kube/mod.ts";
import { podAdditions, type Problem, warning } from "../../../lib/mod.ts";
import { isJsonEqual } from "../../../lib/util/mod.ts";
import { omitNewDefaults, pickPodFields } from "../api/application.ts";
import {
  computeFingerprint,
  findLiveContainer,
  getSpecFingerprint,
  getWorkloadAnnotation,
} from "../resources/application/live.ts";
import type { ComparedApplication, ParsedApplication } from "../resources/application/model.ts";
import { isIgnored } from "../resources/metadata.ts";
import { isEquivalent, omitAdditions, omitNames } from "../resources/pod/comparison.ts";
import { listImages, type PodTemplate } from "../resources/pod/template.ts";
import { findDuplicateNames, getMainVariables } from "../resources/pod/variables.ts";
import { getWorkloadProfile } from "./generation.ts";
import { SKIPERATOR_1 } from "./profiles.ts";

/** The fingerprints of the Application's pod fields and of the stored pod template when the deferral began. */
const SPEC_ANNOTATION = "portico/variables-kept-for";
const TEMPLATE_ANNOTATION = "portico/template-kept";
/** Skiperator 2 has written every child if `Ready` has one of these reasons. */
const WRITTEN_REASONS = ["Reconciled", "InvalidConfig", "StandardRoutingNotReady", "MigrationStalled"];

function getPodFieldsFingerprint({ object }: ParsedApplication): string {
  return computeFingerprint(Object.entries(pickPodFields(omitNewDefaults(object.spec))).sort());
}

function hasDuplicateVariables(app: ParsedApplication): boolean {
  return listImages(app).some(({ name }) =>
    findDuplicateNames(findLiveContainer(app, name)?.container.env ?? []).length > 0
  );
}

function hasSpecVariables(app: ParsedApplication): boolean {
  const toPairs = (variables: readonly { name: string; value?: string | undefined }[]): string[][] =>
    variables.filter(({ name }) => !podAdditions.hasVariable(name, app.settings)).map((
      { name, value },
    ) => [name, value ?? ""]);
  return isJsonEqual(
    toPairs(findLiveContainer(app, app.app)?.container.env ?? []),
    toPairs(getMainVariables(app.spec)),
  );
}

/** Returns whether Skiperator generated `stored` from the current spec, from which Portico generates `built`. */
function matchesCurrentSpec(app: ParsedApplication, stored: PodTemplate, built: PodTemplate): boolean {
  if (hasDuplicateVariables(app) && hasSpecVariables(app)) return true;
  if (app.profile === SKIPERATOR_1 || isEquivalent(built, stored)) return false;
  const ready = findCurrentCondition(app.object, app.object.status?.conditions, "Ready");
  const isWritten = ready?.observedGeneration !== undefined && WRITTEN_REASONS.includes(ready.reason);
  return isWritten || isEquivalent(omitNames(built), omitNames(stored));
}

/** Returns whether Skiperator wrote the workload under the Application's profile, and Portico has never applied it. */
export function isInheritedWorkload({ live, isAdopting, profile }: ParsedApplication): boolean {
  return live?.spec !== undefined && !isAdopting && !getAppliedHash(live) && !isIgnored(live) &&
    getWorkloadProfile(live) === profile;
}

/** Returns the annotations that record the deferral of an inherited workload, or `undefined` if `built` can be applied. */
export function buildDeferralAnnotations(app: ComparedApplication, built: PodTemplate): StringMap | undefined {
  const { live, settings } = app;
  const stored = omitAdditions(live?.spec?.template ?? {}, settings);
  const [specFingerprint, templateFingerprint] = [getPodFieldsFingerprint(app), computeFingerprint(stored)];
  const recordedSpec = getWorkloadAnnotation(app, SPEC_ANNOTATION);
  const recordedTemplate = getWorkloadAnnotation(app, TEMPLATE_ANNOTATION) ?? templateFingerprint;
  // Portico 0.1 recorded the fingerprint of the whole spec.
  const isSameSpec = recordedSpec
    ? !app.isTemplateChanged || [specFingerprint, getSpecFingerprint(app)].includes(recordedSpec)
    : matchesCurrentSpec(app, stored, omitAdditions(built, settings));
  if (!isSameSpec || recordedTemplate !== templateFingerprint) return undefined;
  return { [SPEC_ANNOTATION]: specFingerprint, [TEMPLATE_ANNOTATION]: templateFingerprint };
}

/** Returns whether an earlier reconcile deferred the update of the workload. */
export function wasDeferred(app: ParsedApplication): boolean {
  return app.live !== undefined && !getAppliedHash(app.live) &&
    getWorkloadAnnotation(app, SPEC_ANNOTATION) !== undefined;
}

export function buildDeferralWarning(app: ParsedApplication): Problem {
  const cause = hasDuplicateVariables(app)
    ? "sets a variable twice"
    : "has a pod template of Skiperator's that differs from Portico's";
  const message = `The ${app.live?.kind} ${cause}. The template stays unchanged until the next rollout, since any ` +
    "update to it would restart the pods";
  return warning("DeploymentKept", message);
}
