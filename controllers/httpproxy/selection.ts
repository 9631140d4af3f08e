/** Selects the HTTPProxies that this process reconciles. */
import type { HTTPProxy } from "../../lib/kube/mod.ts";
import { CLASS_ANNOTATIONS, EXCLUDE_ANNOTATION, getAnnotation } from "./annotations.ts";
import type { Settings } from "./options.ts";

export function getIngressClasses(proxy: HTTPProxy): string[] {
  return [...CLASS_ANNOTATIONS.map((key) => getAnnotation(proxy, key)), proxy.spec?.ingressClassName].flatMap((name) =>
    name || []
  );
}

/**
 * Returns whether `--ingress-class-name` is unset, or `proxy` specifies at least one class and the flag lists them all.
 */
export function hasSelectedClass(proxy: HTTPProxy, { ingressClassName: selectedClasses }: Settings): boolean {
  const classes = getIngressClasses(proxy);
  return selectedClasses.length === 0 ||
    (classes.length > 0 && classes.every((name) => selectedClasses.includes(name)));
}

export const isExcluded = (proxy: HTTPProxy): boolean => getAnnotation(proxy, EXCLUDE_ANNOTATION) === "true";
