/** Validates requests and responses against ngrok's OpenAPI document, if it is available. */
import assert from "node:assert/strict";
import { findSharedPath, type Json } from "../../support/mod.ts";
import type { RecordedRequest } from "../../support/ngrok/mod.ts";

export function readReferenceFile(file: string): Json {
  const path = findSharedPath(`upstream-cases/ngrok-api/${file}`);
  return path && JSON.parse(Deno.readTextFileSync(path));
}

export const openapi = readReferenceFile("openapi.json");

export const resolveSchema = (schema: Json): Json =>
  schema?.$ref ? openapi.components.schemas[schema.$ref.split("/").at(-1)] : schema;
export const getBodySchema = (message: Json): Json => resolveSchema(message?.content?.["application/json"].schema);

/**
 * Asserts that `value` matches `schemaOrRef`. Nulls and the edge module `policy` are skipped: the document marks
 * nothing as nullable, and lacks that module although the 2024 examples have it.
 */
function assertMatchesSchema(value: Json, schemaOrRef: Json, path: string): void {
  const schema = resolveSchema(schemaOrRef);
  if (value === null || path.endsWith(".policy")) return;
  assert(schema, `${path} is not in the schema`);
  const type = Array.isArray(value) ? "array" : Number.isInteger(value) ? "integer" : typeof value;
  assert.equal(type, schema.type, path);
  if (type === "array") value.forEach((item: Json) => assertMatchesSchema(item, schema.items, `${path}[]`));
  if (type !== "object" || !schema.properties) return;
  for (const name of schema.required ?? []) assert(name in value, `${path}.${name} is missing`);
  for (const [name, field] of Object.entries(value)) {
    assertMatchesSchema(field, schema.properties[name], `${path}.${name}`);
  }
}

export function assertDocumented({ method, path, body, status = 0, reply }: RecordedRequest): void {
  const template = path.split("?")[0]!.replace(/\/[a-z]+_\w{27}/, "/{id}");
  if (!openapi || template.endsWith("/policy")) return;
  const operation = openapi.paths[template]?.[method.toLowerCase()];
  assert(operation, `${method} ${template} is not documented`);
  if (body) assertMatchesSchema(body, getBodySchema(operation.requestBody), `${method} ${template}`);
  if (status >= 300) return;
  assert(operation.responses[status], `${method} ${template} does not document status ${status}`);
  if (reply) {
    assertMatchesSchema(reply, getBodySchema(operation.responses[status]), `the response to ${method} ${template}`);
  }
}
