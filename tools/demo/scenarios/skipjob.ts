import assert from "../../../tests/support/assert.ts";
import { createRef, type Json } from "../../../tests/support/mod.ts";
import type { Scenario } from "../scenario.ts";

export const scenario: Scenario = {
  controller: "skipjob",
  title: "A Job or a CronJob with the same hardened pod",
  flags: ["--routing=ingress"],
  async verifyResults(cluster) {
    const getObject = (kind: string, name: string): Promise<Json> => cluster.get(createRef(kind, "reports", name));
    const [job, cron] = [await getObject("Job", "import"), await getObject("CronJob", "nightly")];
    assert.equal(cron.spec.schedule, "0 2 * * *");
    return [
      {
        source: await getObject("SKIPJob", "import"),
        created: [[job, `runs ${job.spec.template.spec.containers[0].command.join(" ")} once`]],
      },
      { source: await getObject("SKIPJob", "nightly"), created: [[cron, `runs at ${cron.spec.schedule}`]] },
    ];
  },
  suggestions: [["Show the status of the jobs", "kubectl -n reports get skipjobs"]],
};
