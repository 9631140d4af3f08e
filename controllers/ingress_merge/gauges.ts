import { Ingress } from "../../lib/kube/mod.ts";
import type { ServiceContext } from "../../lib/mod.ts";
import { isResult } from "./annotations.ts";
import { getPaths, getRoutes } from "./source.ts";
import { hasSourceClass } from "./takeover.ts";

/**
 * Registers the gauges for the results of `sourceClass`. Their names end in `_total` because dashboards use those
 * names.
 */
export function registerGauges({ cache, metrics }: ServiceContext<typeof Ingress>, sourceClass: string): void {
  const listResults = (): Ingress[] =>
    cache.list(Ingress).filter((ingress) => isResult(ingress) && hasSourceClass(ingress, sourceClass));
  metrics.registerGauge("buckets_in_use_total", "Result Ingresses", [], () => [[{}, listResults().length]]);
  metrics.registerGauge("paths_in_use_total", "Paths in result Ingresses", [], () => [
    [{}, listResults().flatMap((result) => getRoutes(result).rules).flatMap(getPaths).length],
  ]);
}
