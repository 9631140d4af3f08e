/** Warns of valid specs that probably do not have the effect that their author intended. */
import { compareByCreationTime, formatObjectRef, isKind } from "../../../lib/kube/mod.ts";
import { collectProblems, type Execution, missing, type Problem, type Reader, warning } from "../../../lib/mod.ts";
import { getOwn, isRecord, quote } from "../../../lib/util/mod.ts";
import type { ApplicationSpec } from "../api/application.ts";
import { Application } from "../api/kinds.ts";
import { type ApplicationModel, hasPorticoDefaults } from "../resources/application/model.ts";
import { hasRequest } from "../resources/application/scaling.ts";
import { checkMeshIsManaged } from "../resources/mesh/membership.ts";
import { LABELLED_KINDS, normalizeLabelKind } from "../resources/metadata.ts";
import { getRuleNamespaces } from "../resources/network/peers.ts";
import { listPolicyWarnings } from "../resources/network/policy.ts";
import { listPodWarnings } from "../resources/pod/validation.ts";
import type { ClaimedHosts } from "../routers/mod.ts";
import { parseApplicationSpec } from "./spec.ts";

const NEEDS_ROUTING =
  "both take every path of the host, so only one of them gets the requests. To share a host, remove " +
  "it from the Applications and write a Routing";

function checkLabelKinds({ resourceLabels = {} }: ApplicationSpec): Problem[] {
  const unknown = Object.keys(resourceLabels).filter((key) => !LABELLED_KINDS.includes(normalizeLabelKind(key)));
  const message = `spec.resourceLabels: ${quote(unknown)} skipped. The known kinds are ${LABELLED_KINDS.join(", ")}`;
  return unknown.length > 0 ? [warning("MistypedLabel", message)] : [];
}

/**
 * Returns a warning for targets without a request. An unmeasurable default target is accepted if the autoscaler has
 * another.
 */
function checkRequests({ spec, workloads: [stable] }: ApplicationModel): Problem[] {
  const resources = (stable.replicas.autoscaling?.targets ?? []).map(([resource]) => resource);
  const unrequested = resources.filter((resource) => !hasRequest(stable, resource));
  const hasOwnTargets = isRecord(spec.replicas) && Object.keys(spec.replicas).some((key) => /^target/i.test(key));
  if (hasPorticoDefaults(stable) && !hasOwnTargets && unrequested.length < resources.length) return [];
  const message =
    `spec.resources.requests has no ${unrequested.join(" or ")}, so the autoscaler cannot measure the pods unless ` +
    "a LimitRange sets it. Set the request, or a fixed number of replicas";
  return unrequested.length > 0 ? [warning("RequestMissing", message)] : [];
}

/** Returns a warning for each outbound rule whose target has no matching inbound rule. */
function checkOneSidedRules(
  { name, namespace, namespaceLabels, spec }: ApplicationModel,
  cache: Reader<typeof Application>,
): Problem[] {
  return (spec.accessPolicy?.outbound?.rules ?? []).flatMap((rule, index) => {
    const targetNamespaces = getRuleNamespaces(rule, namespace);
    const target = typeof targetNamespaces === "string"
      ? cache.get(Application, { namespace: targetNamespaces, name: rule.application })
      : undefined;
    const other = target && collectProblems([], () => parseApplicationSpec(target));
    if (!target || !other || !(other.accessPolicy?.inbound || other.ingresses?.length)) return [];
    const isAdmitted = other.accessPolicy?.inbound?.rules.some((inbound) => {
      const from = getRuleNamespaces(inbound, target.metadata.namespace ?? "");
      const isOurs = typeof from === "string"
        ? from === namespace
        : !namespaceLabels || Object.entries(from).every(([key, value]) => getOwn(namespaceLabels, key) === value);
      return inbound.application === name && isOurs;
    });
    const message =
      `spec.accessPolicy.outbound.rules[${index}]: ${
        formatObjectRef(target)
      } has no inbound rule for ${name}, so its ` +
      "NetworkPolicy may block the calls";
    return isAdmitted ? [] : [warning("OneSidedRule", message)];
  });
}

function checkDuplicateHosts({ sameNamespaceClaimants }: ClaimedHosts): Problem[] {
  return [...sameNamespaceClaimants].flatMap(([host, others]) => {
    const [other] = others.filter((claimant) => isKind(Application, claimant)).sort(compareByCreationTime);
    return other
      ? [
        warning(
          "HostDoubled",
          `spec.ingresses: ${formatObjectRef(other)} has ${quote(host)} too. They ${NEEDS_ROUTING}`,
        ),
      ]
      : [];
  });
}

/** Returns a problem if a preview lacks the Namespace, whose labels decide how the pods are scraped. */
function checkNamespace({ namespace, namespaceLabels, spec, mesh }: ApplicationModel): Problem[] {
  if (namespaceLabels || !spec.prometheus || !mesh.enforcesPolicies) return [];
  return [missing("NamespaceMissing", `Namespace ${namespace} is missing, so it is taken to lack istio.io/rev`)];
}

export function listWarnings(
  app: ApplicationModel,
  claimedHosts: ClaimedHosts,
  rolloutWarnings: readonly Problem[],
  cache: Reader<typeof Application>,
  execution: Execution,
): Problem[] {
  return [
    checkLabelKinds(app.spec),
    listPodWarnings(app),
    listPolicyWarnings(app),
    // Most small Applications have the default autoscaler and no requests, so only a preview reports that.
    app.spec.replicas !== undefined ? checkRequests(app) : execution.selectPreviewProblems(checkRequests(app)),
    checkOneSidedRules(app, cache),
    checkDuplicateHosts(claimedHosts),
    rolloutWarnings,
    app.service?.warnings ?? [],
    checkMeshIsManaged(app),
    checkNamespace(app),
  ].flat();
}
