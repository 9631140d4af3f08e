/** `portico render`: prints the objects that the controllers would generate from manifests, without a cluster. */
import { option } from "../contract/options.ts";
import type { PreviewRequest, Rendered } from "../preview/render.ts";
import { parseNamespaceName } from "../schema/parsers.ts";
import { escapeUnprintable, quote } from "../util/strings.ts";
import { UsageError } from "../util/usage_error.ts";
import { formatYaml } from "../util/yaml.ts";
import { defineCommand, type Invocation } from "./command.ts";
import { printFindings } from "./findings.ts";
import { formatJson, print } from "./output.ts";
import { getRuntimeConfig, runtimeOptions } from "./settings.ts";

function parseMinorVersion(value: string): number {
  const [, minor] = /^v?1\.(\d+)(\..*)?$/.exec(value) ?? [];
  if (!minor) throw new Error(`${quote(value)} is not a version such as 1.34`);
  return Number(minor);
}

export const previewOptions = {
  filename: option.list(String, {
    split: false,
    placeholder: "path",
    help: "A file, a directory, or - for standard input",
  }),
  namespace: option.custom(parseNamespaceName, {
    placeholder: "name",
    help: "The namespace of objects that have none",
  }),
  ...runtimeOptions,
};

/**
 * Returns the request fields that `render` and `diff` share. Operands are additional paths, as when a shell expands `-f
 * *.yaml`.
 */
export function createPreviewRequest(
  { options, operands, controllers, skipped }: Invocation<typeof previewOptions>,
): PreviewRequest {
  if (controllers.length === 0) throw new UsageError(skipped.join(". "));
  return { paths: [...options.filename, ...operands], controllers, skipped };
}

const OBJECTS_PER_WRITE = 50;

function printInBatches(rendered: readonly Rendered[], format: (item: Rendered) => string): void {
  for (let start = 0; start < rendered.length; start += OBJECTS_PER_WRITE) {
    print(rendered.slice(start, start + OBJECTS_PER_WRITE).map(format).join(""));
  }
}

function printYaml(rendered: readonly Rendered[]): void {
  printInBatches(rendered, ({ source, object }) => `---\n# For ${escapeUnprintable(source)}\n${formatYaml(object)}`);
}

function printList(rendered: readonly Rendered[]): void {
  print('{\n  "apiVersion": "v1",\n  "kind": "List",\n  "items": [');
  printInBatches(
    rendered,
    (item) => `${item === rendered[0] ? "" : ","}\n${formatJson(item.object).replace(/^/gm, "    ")}`,
  );
  print(`${rendered.length > 0 ? "\n  " : ""}]\n}\n`);
}

export const render = defineCommand({
  name: "render",
  summary: "Print the objects that the controllers would generate from manifests, without a cluster",
  operands: "[path...]",
  options: {
    ...previewOptions,
    output: option.choice(["yaml", "json"], { default: "yaml", help: "With json, one List" }),
    kubernetesVersion: option.custom(parseMinorVersion, {
      default: "1.34",
      placeholder: "version",
      help: "The cluster's version",
    }),
  },
  shortFlags: { filename: "f", namespace: "n", output: "o" },
  controllers: "all",
  getMissingSettingPolicy: () => ({ action: "skip", online: false }),
  async run(invocation) {
    const { options } = invocation;
    const request = createPreviewRequest(invocation);
    if (request.paths.length === 0) {
      throw new UsageError("Specify the input, such as -f app.yaml, or -f - for standard input");
    }
    const { rendered, findings } = await (await import("../preview/render.ts")).renderFiles({
      ...request,
      config: { ...getRuntimeConfig(options), minorVersion: options.kubernetesVersion },
      namespace: options.namespace ?? "default",
    });
    if (options.output === "yaml") printYaml(rendered);
    else printList(rendered);
    printFindings(findings);
    return findings.some(({ level }) => level === "invalid" || level === "failed") ? 1 : 0;
  },
});
