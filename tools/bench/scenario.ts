import type { ClusterOptions } from "../../tests/support/mod.ts";
import type { Trial } from "./trial.ts";

/** Values by column heading. A heading includes the unit, as in `time (s)`. */
export type Measurements = Record<string, number>;

/** One benchmark. A controller's scenarios are in `scenarios/<controller>.ts`. */
export interface Scenario {
  name: string;
  /** Describes what is measured and over which interval. It is printed with the results. */
  method: string;
  /** The value of `--controllers`. `--original` selects scenarios by this name. */
  controller: string;
  /** The number of objects, unless `--size` overrides it. */
  size: number;
  crds?: ClusterOptions["crds"];
  /** `true` also installs Portico's CRDs for `controller`. A string names the controllers whose CRDs to install. */
  ownCrds?: boolean | string;
  apiServerFlags?: string[];
  /** Flags for Portico and for each upstream controller. */
  flags?: string[];
  /** Flags for Portico only. */
  porticoFlags?: string[];
  /** The latency that is added to each round trip between the contender and the API server. */
  roundTripMs?: number;
  /** Excludes upstream controllers, because the scenario uses flags that they lack. */
  porticoOnly?: boolean;
  /** Includes the floor. `run` must then pass `buildNecessaryWrites` to `trial.start`. */
  floor?: boolean;
  /** Runs once for each contender and repetition, on a new control plane. Throws if the end state is incorrect. */
  run(trial: Trial): Promise<Measurements>;
}
