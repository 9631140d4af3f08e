/** Builders of Istio's objects. They run only for an owner in Istio's mesh; for any other, the objects are pruned. */
import type { Kind, KubeObject } from "../../../../lib/kube/mod.ts";
import { mayUseIstio } from "../../config/options.ts";
import { type BuilderOptions, defineBuilder, type ResourceBuilder, VENDOR_KIND } from "../builder.ts";
import type { Owner } from "../owner.ts";

export function defineIstioBuilder<Model extends Owner, T extends KubeObject, K extends Kind<T>>(
  kind: K & Kind<T>,
  options: BuilderOptions<Model, NoInfer<T>>,
): ResourceBuilder<Model, K> {
  return defineBuilder<Model, T, K>(kind, {
    watch: () => VENDOR_KIND,
    ...options,
    isEnabled: mayUseIstio,
    build: (model) => model.mesh.name === "istio" ? options.build(model) : undefined,
  });
}
