/** The part of the model that every resource builder receives. */
import type { StringMap } from "../../../lib/kube/mod.ts";
import type { SkiperatorObject } from "../api/kinds.ts";
import type { ClusterDefaults } from "../config/cluster_defaults.ts";
import type { Settings } from "../config/options.ts";
import type { Mesh } from "./mesh_interface.ts";
import type { CompatibilityProfile } from "./profile.ts";

/** An Application, Routing or SKIPJob, with the settings that apply to it. */
export interface Owner {
  readonly object: SkiperatorObject;
  readonly name: string;
  readonly namespace: string;
  readonly settings: Settings;
  readonly cluster: ClusterDefaults;
  readonly profile: CompatibilityProfile;
  readonly mesh: Mesh;
  /** `undefined` in a preview whose input lacks the Namespace. */
  readonly namespaceLabels: StringMap | undefined;
}
