import type { ITLSCertificateDelegation } from "@kubernetes-models/contour/projectcontour.io/v1/TLSCertificateDelegation";
import type { BuiltIn, Kind } from "../../lib/kube/mod.ts";

export type TLSCertificateDelegation = BuiltIn<"TLSCertificateDelegation", ITLSCertificateDelegation>;

export const TLSCertificateDelegation: Kind<TLSCertificateDelegation> = {
  apiVersion: "projectcontour.io/v1",
  kind: "TLSCertificateDelegation",
  plural: "tlscertificatedelegations",
};
