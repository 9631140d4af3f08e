/** The fields for ID-porten and Maskinporten, which are Norway's identity services for people and for machines. */
import * as v from "valibot";
import {
  boundedInteger,
  boundedList,
  list,
  nonEmptyString,
  objectName,
  optional,
  type Schema,
  withDescription,
} from "../../../lib/schema/mod.ts";
import { markNew, withHashedDefault } from "./field_metadata.ts";

const createPatternSchema = (pattern: RegExp, expectation: string): Schema<string> =>
  v.pipe(v.string(), v.regex(pattern, `is not ${expectation}`));
const uri = createPatternSchema(
  /^(https:\/\/)|(http:\/\/localhost:).+$/,
  "a URL that starts with https:// or http://localhost:",
);
const path = createPatternSchema(/^\//, "a path that starts with /");
const paths = boundedList(nonEmptyString, 50);

const requestAuthentication = optional(
  v.strictObject({
    enabled: markNew(withDescription(v.boolean(), "Whether requests through an ingress need a valid token")),
    secretName: optional(
      objectName,
      "The Secret with the client's settings; by default the Secret of this Application's client",
    ),
    forwardJwt: withHashedDefault(v.boolean(), true, "Forward the token to the container"),
    tokenLocation: optional(
      v.picklist(["header", "cookie"]),
      "The token's location; by default cookie for ID-porten, and otherwise header",
    ),
    paths: optional(paths, "The paths that need a token; all by default"),
    ignorePaths: optional(paths, "The paths that need no token"),
    outputClaimToHeaders: optional(
      boundedList(
        v.strictObject({
          header: withDescription(
            v.pipe(createPatternSchema(/^[a-zA-Z0-9-]+$/, "a header's name"), v.maxLength(64)),
            "The header to set",
          ),
          claim: withDescription(
            v.pipe(createPatternSchema(/^[a-zA-Z0-9._-]+$/, "a claim's name"), v.maxLength(128)),
            "The claim to copy",
          ),
        }),
        10,
      ),
      "Claims to copy into headers of the request",
    ),
  }),
  "Token validation by the service mesh",
);

const clientEntries = {
  enabled: markNew(withDescription(v.boolean(), "Whether a client is registered")),
  clientName: optional(v.string(), "The client's name; the Application's name by default"),
  requestAuthentication,
};

const exposedScope = v.strictObject({
  enabled: withDescription(v.boolean(), "Whether the scope is exposed"),
  name: withDescription(v.string(), "The scope's name"),
  product: withDescription(
    createPatternSchema(/^[a-z0-9]+$/, "made of lower-case letters and digits"),
    "The product that the scope belongs to",
  ),
  separator: optional(
    createPatternSchema(/^[/:.]$/, "one of / : and ."),
    "The separator between the product and the name",
  ),
  atMaxAge: optional(boundedInteger(30, 680), "The lifetime of a token, in seconds"),
  allowedIntegrations: optional(list(v.string()), "The integration types that may use the scope"),
  accessibleForAll: optional(v.boolean(), "Whether every organisation may use the scope"),
  delegationSource: optional(v.picklist(["altinn"]), "The service in which access to the scope can be delegated"),
  visibility: optional(v.picklist(["private", "public"]), "Whether the scope is listed publicly"),
  consumers: optional(
    list(v.strictObject({
      name: optional(v.string(), "The organisation's name"),
      orgno: withDescription(createPatternSchema(/^\d{9}$/, "nine digits"), "The organisation number"),
    })),
    "The organisations that may use the scope",
  ),
});

export const digdirEntries = {
  idporten: optional(
    v.strictObject({
      ...clientEntries,
      clientURI: optional(uri, "The URL that users return to; the first ingress by default"),
      integrationType: optional(v.picklist(["krr", "idporten", "api_klient"]), "The client's integration type"),
      scopes: optional(
        list(v.string()),
        "The client's scopes. If any is set, integrationType is api_klient by default",
      ),
      redirectPath: optional(path, "The redirect path after a login; /oauth2/callback by default"),
      frontchannelLogoutPath: optional(path, "The path for front-channel logout requests; /oauth2/logout by default"),
      postLogoutRedirectPath: optional(path, "An allowed redirect path after a logout, on the first ingress"),
      postLogoutRedirectURIs: optional(list(uri), "Additional allowed redirect URIs after a logout"),
      accessTokenLifetime: optional(boundedInteger(1, 3600), "The lifetime of an access token, in seconds"),
      sessionLifetime: optional(boundedInteger(3600, 7200), "The lifetime of a session, in seconds"),
    }),
    "A client at ID-porten",
  ),
  maskinporten: optional(
    v.strictObject({
      ...clientEntries,
      scopes: optional(
        v.strictObject({
          consumes: optional(
            list(v.strictObject({ name: withDescription(v.string(), "The scope") })),
            "The scopes that the client consumes",
          ),
          exposes: optional(list(exposedScope), "The scopes that the client exposes"),
        }),
        "The client's scopes",
      ),
    }),
    "A client at Maskinporten",
  ),
};
