/** Tells the host ownership service which hosts an Application requests, and whether it could serve them. */
import { defineHostRule } from "../../../lib/host_ownership/mod.ts";
import { collectProblems } from "../../../lib/mod.ts";
import { Application } from "../api/kinds.ts";
import { getRecordedProfile } from "../compat/generation.ts";
import { extractHostNames, isReportedInvalid, parseHostEntries } from "../routers/mod.ts";
import { parseApplicationSpec } from "./spec.ts";

/** The part of the validation that needs neither settings nor another object. Throws `InvalidInput`. */
function validateAlone(application: Application): void {
  const { ingresses = [] } = parseApplicationSpec(application);
  parseHostEntries(ingresses, "spec.ingresses", {
    name: application.metadata.name,
    profile: getRecordedProfile(application),
  });
}

export const hostRule = defineHostRule(Application, {
  getRequests: (application) =>
    extractHostNames(application.spec?.ingresses).map((host) => ({
      host,
      isInvalid: isReportedInvalid(application, () => validateAlone(application)),
      isEligible: () => collectProblems([], () => parseApplicationSpec(application)) !== undefined,
    })),
});
