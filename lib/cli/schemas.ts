/** `portico schemas`: JSON Schemas of Portico's kinds, for editors and for kubeconform. */
import { quote } from "../util/strings.ts";
import { UsageError } from "../util/usage_error.ts";
import { defineCommand } from "./command.ts";
import { printJson } from "./output.ts";

export const schemas = defineCommand({
  name: "schemas",
  summary: "Print a JSON Schema of Portico's kinds, or of one, for editors and kubeconform",
  operands: "[kind]",
  options: {},
  controllers: "all",
  getMissingSettingPolicy: () => ({ action: "ignore", online: false }),
  async run({ controllers, operands: [requestedKind] }) {
    const { buildJsonSchema, listKindVersions } = await import("../install/json_schemas.ts");
    const all = await listKindVersions(controllers.flatMap(({ modules }) => modules));
    const selected = all.filter(({ kind }) =>
      !requestedKind || kind.toLowerCase() === requestedKind.trim().toLowerCase()
    );
    if (selected.length === 0) {
      const kinds = [...new Set(all.map(({ kind }) => kind))].join(", ") || "none";
      throw new UsageError(
        `There is no schema for ${quote(requestedKind ?? "these controllers")}. The kinds are: ${kinds}`,
      );
    }
    printJson(buildJsonSchema(selected));
    return 0;
  },
});
