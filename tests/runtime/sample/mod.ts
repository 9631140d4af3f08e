import { type Cluster, getManifests, getProjectPath, type Json } from "../../support/mod.ts";
import { SOURCE_COMMAND } from "../../support/project.ts";

export const ARGS = ["--controllers=sample"];
export const SAMPLE = { command: [...SOURCE_COMMAND.slice(0, -1), getProjectPath("tests/runtime/sample/main.ts")] };

export async function getWidgetCrd(): Promise<Json> {
  return (await getManifests([...ARGS, "--crds-only"], SAMPLE))[0];
}

/** Creates or replaces a Widget, and waits until its status describes that spec. */
export async function putWidget(cluster: Cluster, namespace: string, spec: Json, name = "w"): Promise<Json> {
  const widget = await cluster.update({ kind: "Widget", metadata: { namespace, name }, spec });
  return cluster.waitFor(widget, ({ status }) => status?.observedGeneration === widget.metadata.generation);
}

export const buildConfigMap = (name: string, data: Json = { a: "1" }, metadata: Json = {}) => (
  { kind: "ConfigMap", metadata: { name, ...metadata }, data }
);

export function buildDeployment(container: Json = {}, spec: Json = {}): Json {
  const labels = { app: "web" };
  const containers = [{ name: "web", image: "web:1", ports: [{ containerPort: 80 }], ...container }];
  const template = { metadata: { labels }, spec: { containers } };
  return {
    kind: "Deployment",
    metadata: { name: "web" },
    spec: { selector: { matchLabels: labels }, template, ...spec },
  };
}
