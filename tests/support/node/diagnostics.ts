/** What a failed test prints. */
import type { Cluster } from "../cluster.ts";
import type { Portico } from "../portico.ts";

const LOG_LINE_COUNT = 20;

/** Lists the pods and Events of `namespaces`, and each instance's latest log lines, about them if it has any. */
export async function collectDiagnostics(
  cluster: Cluster,
  namespaces: string[],
  instances: Portico[],
): Promise<string> {
  const sections: string[] = [];
  for (const namespace of namespaces) {
    for (const args of [["get", "pods", "--output=wide"], ["events"]]) {
      const { stdout, stderr } = await cluster.runKubectl([...args, `--namespace=${namespace}`]);
      sections.push(`--- kubectl ${args.join(" ")} --namespace=${namespace}\n${stdout}${stderr}`);
    }
  }
  const namespacePattern = new RegExp(`\\b(${namespaces.join("|")})\\b`);
  for (const { user, args, process: { output } } of instances) {
    const relevantLines = output.filter((line) => namespacePattern.test(line));
    const lines = (relevantLines.length > 0 ? relevantLines : output).slice(-LOG_LINE_COUNT);
    sections.push(`--- ${user} ${args.join(" ")}\n${lines.join("\n")}`);
  }
  return sections.join("\n");
}
