import type { Scope } from "../examples.ts";
import { createRef, type Json } from "../../../tests/support/mod.ts";
import type { Examples } from "../examples.ts";
import { dropTimestamps, isWorkloadDriftCorrected } from "../skiperator.ts";

function buildSkipJob({ namespace, tag }: Scope, spec: Json = {}): Json {
  return {
    ...createRef("SKIPJob", namespace, `report-${tag}`),
    spec: { image: "registry.example.com/job:1", cron: { schedule: "0 2 * * *" }, ...spec },
  };
}

const buildOutboundPolicy = (host: string): Json => ({ accessPolicy: { outbound: { external: [{ host }] } } });
const COMMON_COUNTS = { cronjobs: 1, serviceaccounts: 1, telemetries: 1 };

export const examples: Examples = {
  controller: "skipjob",
  crds: ["istio", "istio-extra", "prometheus-operator-extra"],
  created: (scope) => [buildSkipJob(scope, buildOutboundPolicy("pay.example.com"))],
  changed: (
    scope,
  ) => [
    buildSkipJob(scope, {
      image: "registry.example.com/job:2",
      cron: { schedule: "0 3 * * *" },
      prometheus: { port: 9090 },
    }),
  ],
  counts: { created: { ...COMMON_COUNTS, serviceentries: 1 }, changed: { ...COMMON_COUNTS, podmonitors: 1 } },
  valid: (
    scope,
  ) => [
    buildSkipJob(scope, { command: ["run"], job: { backoffLimit: 1 } }),
    buildSkipJob(scope, buildOutboundPolicy("mail.example.com")),
  ],
  invalid: (scope) => [buildSkipJob(scope, { image: "not an image" })],
  large: (
    scope,
    size,
  ) => [buildSkipJob(scope, { env: Array.from({ length: size }, (_, i) => ({ name: `V${i}`, value: "value" })) })],
  isDriftCorrected: isWorkloadDriftCorrected,
  normalize: dropTimestamps,
};
