/**
 * Builds a workload's ServiceAccount. The whole namespace uses the account `default`, so an Application of that name
 * must not own it.
 */
import { getControllerRef, ServiceAccount } from "../../../../lib/kube/mod.ts";
import { defineBuilder } from "../builder.ts";
import type { PodInput } from "./model.ts";

export const SHARED_ACCOUNT = "default";

interface ServiceAccountModel extends PodInput {
  /** The namespace's ServiceAccount `default`, if the owner has that name. */
  readonly sharedAccount?: ServiceAccount | undefined;
}

export const serviceAccountBuilder = defineBuilder(ServiceAccount, {
  status: { key: "ServiceAccount", fields: ["spec.serviceAccountAnnotations"] },
  watch: () => ({ patched: true, predicate: (account) => account }),
  policy: () => ({ exclusiveFields: [] }),
  getName: ({ app }: ServiceAccountModel) => app,
  build({ app, spec: { gcp, serviceAccountAnnotations }, profile }) {
    const google = profile.annotatesServiceAccount && (gcp?.cloudSqlProxy ?? gcp?.auth)?.serviceAccount;
    const annotations = { ...serviceAccountAnnotations, ...google && { "iam.gke.io/gcp-service-account": google } };
    return app === SHARED_ACCOUNT ? undefined : { metadata: { annotations } };
  },
  /**
   * Removes the owner reference that Skiperator set on the account `default`, which would be deleted with the
   * Application.
   */
  buildPatches({ sharedAccount: object, object: { metadata: { uid } } }) {
    if (!object || getControllerRef(object)?.uid !== uid) return [];
    const ownerReferences = object.metadata.ownerReferences?.filter((reference) => reference.uid !== uid);
    return [{ object, patch: { metadata: { ownerReferences } } }];
  },
  prune: () => false,
});
