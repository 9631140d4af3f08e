/** Decides whether an object is served under a mesh, and records that so that a change of router cannot alter it. */
import type { KubeObject, StringMap } from "../../../../lib/kube/mod.ts";
import { type Problem, warning } from "../../../../lib/mod.ts";
import type { SkiperatorObject } from "../../api/kinds.ts";
import { mayUseIstio, type Settings } from "../../config/options.ts";
import type { Owner } from "../owner.ts";

const MESH_ANNOTATION = "portico/served-mesh";

function getMeshAnnotation({ metadata }: KubeObject): string | undefined {
  return metadata.annotations?.[MESH_ANNOTATION];
}

/** Returns the name of the recorded mesh. The status has a copy of the annotation, which `kubectl replace` drops. */
export function getRecordedMesh(object: SkiperatorObject): string | undefined {
  return getMeshAnnotation(object) ?? object.status?.mesh;
}

/** Returns whether any controller has completed a reconcile of the object. */
export function hasBeenSynced({ status }: SkiperatorObject): boolean {
  return (status?.summary ?? status?.application)?.status === "Synced";
}

/** `wasServed` says that children have been generated for `object` before, in which case it stays in its mesh. */
export function usesIstio(
  object: SkiperatorObject,
  { mesh, routing = "istio" }: Settings,
  wasServed: boolean,
): boolean {
  if (mesh !== undefined || routing === "istio") return mesh !== "none";
  return (getRecordedMesh(object) ?? (wasServed ? "istio" : "none")) === "istio";
}

/** Like `usesIstio`, but also reads the copy on `children`, since Skiperator's CRDs drop the one in the status. */
export function usesIstioWithChildren(
  object: SkiperatorObject,
  children: readonly KubeObject[],
  settings: Settings,
): boolean {
  const recorded = children.map(getMeshAnnotation).find(Boolean);
  return usesIstio(object, settings, recorded ? recorded === "istio" : hasBeenSynced(object));
}

/** Like `usesIstio`, for an Application that may have been created again over its orphaned `workload`. */
export function usesIstioWithWorkload(
  object: SkiperatorObject,
  workload: KubeObject | undefined,
  settings: Settings,
): boolean {
  const wasServed = workload ? (getMeshAnnotation(workload) ?? "istio") === "istio" : hasBeenSynced(object);
  return usesIstio(object, settings, wasServed);
}

/** Returns the annotation that records the mesh. Under Istio's routing it is needed only to replace an earlier value. */
export function buildMeshAnnotation({ object, mesh, settings: { routing = "istio" } }: Owner): StringMap {
  const isNeeded = mesh.name === "none" || routing !== "istio" || getRecordedMesh(object) !== undefined;
  return isNeeded ? { [MESH_ANNOTATION]: mesh.name } : {};
}

/** Returns a warning if the owner stays in its mesh after a change of router, while the mesh's kinds are not watched. */
export function checkMeshIsManaged({ mesh, settings }: Owner): Problem[] {
  if (mesh.name === "none" || mayUseIstio(settings)) return [];
  const message = "The object was served under Istio's mesh and stays in it, but its Istio objects are not updated. " +
    "Set --mesh=istio to update them, or --mesh=none to leave the mesh";
  return [warning("MeshUndecided", message)];
}
