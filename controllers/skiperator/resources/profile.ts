/** The choices in which the releases of Skiperator differ. Builders read these values, and never ask for the release. */
import type * as k8s from "@kubernetes/client-node";
import type { StringMap, Wire } from "../../../lib/kube/mod.ts";
import type { Scraper } from "../config/cluster_defaults.ts";
import type { Mesh } from "./mesh_interface.ts";

/** `merged` metrics are scraped through the sidecar, and `direct` metrics from the container itself. */
export type ScrapeMode = "merged" | "direct";

export interface CompatibilityProfile {
  /** Objects have the standard, version and team labels, and Certificates have the annotation for Argo CD. */
  readonly hasStandardLabels: boolean;
  /** Returns additional annotations for an Application's pods. */
  getPodAnnotations(isOnlySidecarScraped: boolean): StringMap;
  /** Returns additional fields for each container's security context. */
  getSecurityContext(bindsLowPorts: boolean): Wire<k8s.V1SecurityContext>;
  readonly spreadsPods: boolean;
  /** Returns the volume name for `source`. `isTaken` returns whether another source already has a name. */
  getVolumeName(prefix: string, source: string, id: string, isTaken: (name: string) => boolean): string;
  /** Returns the name of the Service port that leads to the main `port`. */
  getMainPortName(port: number): string;
  /** Returns `undefined` if the pods are not scraped. */
  getScrapeMode(mesh: Mesh, hasPrometheus: boolean): ScrapeMode | undefined;
  /** The scraper to use if no flag names one, where it differs from the flags' defaults. */
  readonly scraper?: Scraper;
  /** A monitor has a scrape interval, and drops the largest metrics. */
  readonly configuresScraping: boolean;
  readonly hasTelemetry: boolean;
  readonly annotatesServiceAccount: boolean;
  /** The name suffix of the AuthorizationPolicy that denies `/actuator`. */
  readonly denyPolicySuffix: string;
  /** The suffix of the same policy under the other profile. A policy with that name is pruned. */
  readonly obsoleteDenyPolicySuffix: string;
  /** Returns whether `path`, an entry of `allowList`, is exempt from the policy that denies `/actuator`. */
  isExemptFromDenyPolicy(path: string): boolean;
  readonly defaultMemoryTarget: number | undefined;
  readonly hasBudgetAtZeroReplicas: boolean;
  readonly exemptsAcmeFromRedirect: boolean;
  /** Egress rules select the label `app` and external addresses, and not only a Service's selector. */
  readonly selectsEgressByApp: boolean;
  /** An invalid access rule is omitted and makes the owner unready. Otherwise it is rejected, or is only a warning. */
  readonly reportsInvalidAccessRules: boolean;
  readonly acceptsUpperCaseHosts: boolean;
  readonly isPausedByIgnoreLabel: boolean;
  /** The reasons of Events and conditions. */
  readonly reasons: {
    readonly failedWrite: string;
    readonly missingTarget: string;
    readonly invalidExternal: string;
    readonly invalidReplicas: string;
    readonly finished: string;
  };
}
