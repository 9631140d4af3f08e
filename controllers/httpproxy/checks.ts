/** The `portico doctor` checks of this controller: Envoy's Service and the default ClusterIssuer. */
import {
  type ClusterReader,
  type Diagnosis,
  diagnosis,
  formatDescribeCommand,
  getLoadBalancerAddresses,
  traceIssuer,
} from "../../lib/diagnostics/mod.ts";
import { formatObjectRef, Service } from "../../lib/kube/mod.ts";
import type { Settings } from "./options.ts";

export async function* checks(reader: ClusterReader, settings: Settings): AsyncGenerator<Diagnosis> {
  const { crds, serviceName, defaultIssuerName: name, defaultIssuerKind: kind } = settings;
  if (crds.includes("DNSEndpoint")) {
    const envoy = await reader.get(Service, serviceName);
    if (!envoy) {
      yield* diagnosis.fromTraceNode(
        await reader.traceMissingObject(Service, serviceName, "Give Envoy's Service in --service-name"),
      );
    } else if (getLoadBalancerAddresses(envoy).length === 0) {
      yield diagnosis.blocking(
        `${formatObjectRef(envoy)} has no load balancer address`,
        `See why: ${formatDescribeCommand(envoy)}`,
      );
    }
  }
  if (crds.includes("Certificate") && name && kind === "ClusterIssuer") {
    yield* diagnosis.fromTraceNode(await traceIssuer(reader, { name, kind }));
  }
}
