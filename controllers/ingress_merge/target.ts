/** Infers which ingress controller serves a result. */
import type { Ingress, StringMap } from "../../lib/kube/mod.ts";
import { getOwn } from "../../lib/util/mod.ts";
import { CLASS } from "./annotations.ts";
import type { Config } from "./config.ts";

export const ALB_PREFIX = "alb.ingress.kubernetes.io/";

export interface Target {
  /** The result's annotations, including those that other managers set. */
  readonly annotations: StringMap;
  /** Inferred from the class name, or else from the annotation prefixes. */
  readonly controller: "alb" | "gce" | "nginx" | "traefik" | undefined;
}

export function resolveTarget(config: Config, live?: Ingress): Target {
  const annotations = { ...live?.metadata.annotations, ...config.annotations };
  const className = config.ingressClassName ?? getOwn(annotations, CLASS) ?? live?.spec?.ingressClassName ?? "";
  const words = className.startsWith("azure-") ? [] : className.split(/[-.]/);
  const known = ["nginx", "traefik", "alb", "gce"] as const;
  const controller = known.find((name) => words.includes(name)) ??
    known.find((name) => Object.keys(annotations).some((key) => key.startsWith(`${name}.ingress.kubernetes.io/`)));
  return { annotations, controller };
}
