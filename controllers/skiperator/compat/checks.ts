/** The check of `portico doctor` for Applications of generation 1. */
import { type ClusterReader, type Diagnosis, diagnosis } from "../../../lib/diagnostics/mod.ts";
import { Deployment, formatObjectRef, Namespace } from "../../../lib/kube/mod.ts";
import { collectProblems } from "../../../lib/mod.ts";
import { parseInput } from "../../../lib/schema/mod.ts";
import { applicationSpecSchema } from "../api/application.ts";
import { Application } from "../api/kinds.ts";
import { mayUseIstio, type Settings } from "../config/options.ts";
import { resolveProfile } from "./generation.ts";
import { SKIPERATOR_1 } from "./profiles.ts";

const ENFORCE_LABEL = "pod-security.kubernetes.io/enforce";

/**
 * Reports each Application of generation 1 under Pod Security `restricted`, which rejects pods that keep their
 * capabilities.
 */
export async function* checkPodSecurity(reader: ClusterReader, settings: Settings): AsyncGenerator<Diagnosis> {
  const restricted = (await reader.list(Namespace)).filter(({ metadata }) =>
    metadata.labels?.[ENFORCE_LABEL] === "restricted"
  );
  for (const { metadata: { name: namespace } } of restricted) {
    for (const application of await reader.list(Application, namespace)) {
      const live = await reader.get(Deployment, application.metadata);
      const inputs = { live, service: undefined, isMeshed: mayUseIstio(settings) };
      if (
        collectProblems(
          [],
          () => resolveProfile(application, parseInput(applicationSpecSchema, application.spec), inputs),
        )
          ?.profile !== SKIPERATOR_1
      ) continue;
      yield diagnosis.blocking(
        `Pod Security restricted refuses the pods of ${formatObjectRef(application)}, which is of generation 1`,
        'Annotate it portico/generation: "2". `portico diff` shows what that changes',
      );
    }
  }
}
