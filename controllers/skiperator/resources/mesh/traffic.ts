/** Builds the mesh's configuration for a workload's own traffic: external hosts, tracing and mutual TLS. */
import { isIP } from "node:net";
import { omitIfEmpty } from "../../../../lib/util/mod.ts";
import { SKIPJob } from "../../api/kinds.ts";
import { RARE_VENDOR_KIND } from "../builder.ts";
import { buildAppSelector, buildStandardLabels } from "../metadata.ts";
import { hashHost, isPerHostName } from "../names.ts";
import { CLOUD_SQL, EXTERNAL_FIELD } from "../network/externals.ts";
import type { MergedExternal, NetworkModel } from "../network/model.ts";
import type { Owner } from "../owner.ts";
import type { PodInput } from "../pod/model.ts";
import { defineIstioBuilder } from "./builder.ts";
import { getMeshExports, PeerAuthentication, ServiceEntry, Telemetry } from "./kinds.ts";

const getServiceEntryPrefix = ({ object, name }: Owner): string =>
  `${object.kind === SKIPJob.kind ? "skipjob-" : ""}${name}-egress-`;

function getCloudSqlEntries({ name, spec }: NetworkModel): MergedExternal[] {
  const { ip } = spec.gcp?.cloudSqlProxy ?? {};
  return ip
    ? [{ host: `${name}-${hashHost(spec.image)}.cloudsql`, ip, ports: [CLOUD_SQL], hasExplicitPorts: true }]
    : [];
}

export const serviceEntryBuilder = defineIstioBuilder(ServiceEntry, {
  status: { key: "EgressServiceEntry", fields: [EXTERNAL_FIELD] },
  isGenerated: ({ metadata }, owner: NetworkModel) => isPerHostName(metadata.name, getServiceEntryPrefix(owner)),
  build(owner) {
    const { settings, externals, foreignHosts } = owner;
    return [...externals, ...getCloudSqlEntries(owner)].map(({ host, ip, ports }) => ({
      metadata: { name: getServiceEntryPrefix(owner) + hashHost(host) },
      spec: {
        exportTo: settings.exportServiceEntries && !foreignHosts.has(host) ? getMeshExports(settings) : ["."],
        // Istio rejects an IP address as a host, and matches such an entry by `addresses`.
        hosts: [isIP(host) > 0 ? `address-${hashHost(host)}.invalid` : host],
        ...ip
          ? { resolution: "STATIC" as const, addresses: [ip], endpoints: [{ address: ip }] }
          : { resolution: host.startsWith("*.") ? "NONE" as const : "DNS" as const },
        ports: ports.map(({ name, port, protocol }) => ({ name, number: port, protocol })),
      },
    }));
  },
});

export const telemetryBuilder = defineIstioBuilder(Telemetry, {
  watch: () => RARE_VENDOR_KIND,
  getName: ({ name, object }: PodInput) => `${name}-${object.kind.toLowerCase()}`,
  build({ object, spec, cluster, profile }) {
    if (!profile.hasTelemetry || !cluster.tracingProvider) return undefined;
    const providers = [{ name: cluster.tracingProvider }];
    const tracing = spec.istioSettings.telemetry.tracing.map((entry) => ({ providers, ...entry }));
    return { spec: { selector: { matchLabels: buildStandardLabels(object) }, tracing: omitIfEmpty(tracing) } };
  },
});

export const peerAuthenticationBuilder = defineIstioBuilder(PeerAuthentication, {
  status: { key: "PeerAuthentication" },
  build: ({ app }: PodInput) => ({ spec: { selector: buildAppSelector(app), mtls: { mode: "STRICT" as const } } }),
});
