/** A workload's selector is immutable, and Skiperator 1 put every pod label in it. */
import type { StringMap } from "../../../lib/kube/mod.ts";
import { type Problem, warning } from "../../../lib/mod.ts";
import { getOwn, quote } from "../../../lib/util/mod.ts";
import type { LiveWorkload, ParsedApplication } from "../resources/application/model.ts";
import { buildPodLabels } from "../resources/pod/template.ts";

/** Returns the pod labels that the selector of `live` depends on, and that must therefore not change. */
export function getSelectedLabels(live: LiveWorkload | undefined): StringMap {
  const { matchLabels, matchExpressions = [] } = live?.spec?.selector ?? {};
  const expressionLabels = Object.entries(live?.spec?.template.metadata?.labels ?? {})
    .filter(([label]) => matchExpressions.some(({ key }) => key === label));
  return { ...Object.fromEntries(expressionLabels), ...matchLabels };
}

/** Returns a warning if a label in `selected` differs from the one that the spec gives. */
export function checkSelectedLabels(app: ParsedApplication, selected: StringMap): Problem[] {
  const specLabels = buildPodLabels(app);
  const kept = Object.entries(selected).filter(([key, value]) => value !== getOwn(specLabels, key));
  const message = `The pods keep the labels ${quote(Object.fromEntries(kept))}, since the Deployment's selector ` +
    "cannot change. Delete the Deployment to be rid of them";
  return kept.length > 0 ? [warning("SelectorKept", message)] : [];
}
