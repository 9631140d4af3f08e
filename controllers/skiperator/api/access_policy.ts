/** The field `accessPolicy`, which Applications and SKIPJobs share. */
import * as v from "valibot";
import {
  checkedString,
  labels,
  list,
  nonEmptyString,
  optional,
  portNumber,
  portOrName,
  withDescription,
} from "../../../lib/schema/mod.ts";
import { markNew } from "./field_metadata.ts";

const rulePort = v.strictObject({
  port: optional(portOrName, "The port's number or name"),
  protocol: optional(
    checkedString((protocol) => /^(TCP|UDP|SCTP)$/.test(protocol), "TCP, UDP or SCTP"),
    "TCP by default",
  ),
  endPort: optional(portNumber, "The last port of a range"),
});

const rule = v.strictObject({
  application: withDescription(v.string(), "The other Application's name"),
  namespace: optional(v.string(), "The other Application's namespace; this object's namespace by default"),
  namespacesByLabel: optional(labels, "Selects every namespace with these labels, unless namespace is set"),
  ports: optional(
    list(rulePort),
    "For an outbound rule, the ports to allow; by default the ports of the target's Service",
  ),
});

const outboundRule = v.strictObject({ ...rule.entries, ports: markNew(rule.entries.ports) });

const externalRule = v.strictObject({
  host: markNew(withDescription(v.string(), "The host, which may begin with *."), (host) => host.startsWith("*.")),
  ip: optional(v.string(), "The host's IP address; required for a TCP port"),
  ports: optional(
    list(v.strictObject({
      name: withDescription(nonEmptyString, "A name for the port"),
      port: withDescription(portNumber, "The port number"),
      protocol: markNew(
        withDescription(v.picklist(["HTTP", "HTTPS", "TCP", "TLS"]), "The port's protocol"),
        (protocol) => protocol === "TLS",
      ),
    })),
    "The ports to allow; HTTPS on 443 by default",
  ),
});

export const accessPolicy = optional(
  v.strictObject({
    inbound: optional(
      v.strictObject({ rules: withDescription(list(rule), "Applications that may call the main port") }),
      "Traffic to the pods",
    ),
    outbound: optional(
      v.strictObject({
        rules: optional(list(outboundRule), "Applications that the pods may call"),
        external: optional(list(externalRule), "Hosts outside the cluster that the pods may call"),
      }),
      "Traffic from the pods",
    ),
  }),
  "The allowed inbound and outbound traffic of the pods",
);

export type AccessPolicy = v.InferOutput<typeof accessPolicy>;
export type AccessRule = v.InferOutput<typeof rule>;
export type ExternalRule = v.InferOutput<typeof externalRule>;
