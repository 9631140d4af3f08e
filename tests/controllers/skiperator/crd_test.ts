/** Compares Portico's CRDs with the upstream CRDs under which objects may have been stored. */
import { isDeepStrictEqual } from "node:util";
import assert from "../../support/assert.ts";
import { findSharedPath, getManifests, type Json, loadCrds } from "../../support/mod.ts";
const porticoCrds = await getManifests(["--controllers=application,routing,skipjob", "--crds-only"]);
const requiresVendorCrds = { ignore: !findSharedPath("crds/skiperator") || Deno.env.has("TEST_STAND_IN_CRDS") };

function* walkFields(schema: Json, path = "spec"): Generator<[string, Json]> {
  yield [path, schema];
  for (const [key, field] of Object.entries(schema.properties ?? {})) yield* walkFields(field, `${path}.${key}`);
  const elementSchema = schema.items ?? schema.additionalProperties;
  if (typeof elementSchema === "object") yield* walkFields(elementSchema, `${path}[]`);
}

const getSpecFields = (crd: Json) =>
  new Map(walkFields(crd.spec.versions.find(({ storage }: Json) => storage).schema.openAPIV3Schema.properties.spec));

Deno.test("every field of the CRDs is described", () => {
  const undescribed = porticoCrds.flatMap((crd) => [...getSpecFields(crd)]).filter(([path, field]) =>
    !field.description && !path.endsWith("]")
  );
  assert.deepEqual(undescribed.map(([path]) => path), []);
});

/** Returns `limit` as a string, without the syntactic differences that do not change a pattern's meaning. */
const normalizeLimit = (limit: unknown) => String(limit).replaceAll(/\\(?=\W)|\.\*\$$/g, "").replace("-._]", "._-]");

for (const vendor of ["skiperator", "skiperator-2"] as const) {
  Deno.test(
    `the CRDs have all the fields and defaults of ${vendor}, and reject nothing that its CRDs accept`,
    requiresVendorCrds,
    () => {
      const differences = loadCrds(vendor).flatMap((crd) => {
        const porticoFields = getSpecFields(porticoCrds.find(({ metadata }) => metadata.name === crd.metadata.name));
        return [...getSpecFields(crd)].flatMap(([path, upstreamField]) => {
          const { required = [], enum: choices, default: value, type, ...rest } = porticoFields.get(path) ??
            { type: "none" };
          const limits = ["pattern", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"];
          return [
            type !== upstreamField.type && "type",
            required.some((key: string) => !upstreamField.required?.includes(key)) && "required",
            choices && !upstreamField.enum?.every((choice: Json) => choices.includes(choice)) && "enum",
            upstreamField.default && !isDeepStrictEqual(value, upstreamField.default) && "default",
            ...limits.filter((key) =>
              key in rest && rest[key] !== 2 ** 31 - 1 &&
              normalizeLimit(rest[key]) !== normalizeLimit(upstreamField[key])
            ),
          ].filter(Boolean).map((rule) => `${crd.spec.names.kind} ${path} ${rule}`);
        });
      });
      assert.deepEqual(differences, []);
    },
  );
}
