import type { Vendor } from "../../tests/support/crds.ts";
import type { Cluster, Json } from "../../tests/support/mod.ts";

/**
 * One controller's part of the demo, in a module of `scenarios/`. Its objects are those in `examples/<controller>/`.
 */
export interface Scenario {
  /** The controller's name in `--controllers`. */
  controller: string;
  /** A one-line description. It must state if an external service is a fake. */
  title: string;
  /** Another controller whose examples this controller's examples reference. */
  requires?: string;
  /** Other projects' CRDs. Portico's own CRDs are always installed. */
  crds?: Vendor[];
  flags?: string[];
  /**
   * Runs before the examples are applied. Starts any fakes, adds them to `cleanup`, and resolves to Portico's settings.
   */
  prepare?(
    cluster: Cluster,
    cleanup: AsyncDisposableStack,
  ): Promise<{ flags?: string[]; env?: Record<string, string> }>;
  /** Resolves to the objects that Portico created in `cluster`. Throws if they are incorrect, and is then retried. */
  verifyResults(cluster: Cluster): Promise<ExampleResult[]>;
  /** Commands for the user to try, each with a short description. */
  suggestions: [purpose: string, command: string][];
}

/** An example object, and each object that was created from it, with a short summary. */
export interface ExampleResult {
  source: Json;
  created: [object: Json, summary: string][];
}
