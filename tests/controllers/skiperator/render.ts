/** Runs the Skiperator controllers on an in-memory cluster, as `render` does, for tests that need no API server. */
import { registry } from "../../../controllers/registry.ts";
import { COMMANDS } from "../../../lib/cli/mod.ts";
import { parseArguments } from "../../../lib/cli/parser.ts";
import { resolveInvocation } from "../../../lib/cli/selection.ts";
import { renderDocuments } from "../../../lib/preview/render.ts";
import { RENDER_STRATEGY } from "../../../lib/preview/strategies.ts";
import type { Json } from "../../support/mod.ts";

const buildNamespace = (labels: Json = {}, name = "shop") => ({
  apiVersion: "v1",
  kind: "Namespace",
  metadata: { name, labels },
});
export const MESH_NAMESPACE = buildNamespace({ "istio.io/rev": "1" });
export const PLAIN_NAMESPACE = buildNamespace();

export interface RenderResult {
  objects: Json[];
  listObjects(kind: string): Json[];
  getObject(kind: string): Json;
  /** The problems other than notes, each formatted as `reason: message`. */
  problems: string[];
}

export async function renderObjects(inputs: Json[], args: string[] = [], minorVersion = 34): Promise<RenderResult> {
  const commandLine = ["render", "--controllers=application,routing,skipjob", ...args];
  const { command, flags } = parseArguments(commandLine, COMMANDS, registry, () => {})!;
  const { controllers } = resolveInvocation(command, registry, { flags, getEnv: () => undefined }, []);
  const documents = JSON.parse(JSON.stringify(inputs)).map((value: Json, i: number) => ({
    value,
    origin: `input:${i}`,
  }));
  const config = { minorVersion, watchNamespaces: undefined, pruneLeftovers: false };
  const { rendered, findings } = await renderDocuments(documents, {
    controllers,
    config,
    namespace: "shop",
    strategy: RENDER_STRATEGY,
  });
  const objects = JSON.parse(JSON.stringify([...rendered].map(({ object }) => object)));
  const listObjects = (kind: string) => objects.filter((object: Json) => object.kind === kind);
  const problems = findings.filter(({ level }) => level !== "note").map(({ reason, message }) =>
    `${reason ?? "Rejected"}: ${message}`
  );
  return { objects, listObjects, getObject: (kind) => listObjects(kind)[0], problems };
}
