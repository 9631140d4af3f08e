/**
 * Reads the settings with which the mesh checks tokens. The Secrets are polled, since a watch would need permission to
 * list all Secrets.
 */
import { getObjectKey, getSecretValue, Secret } from "../../../lib/kube/mod.ts";
import { invalid, pending, type Problem, type Reader, warning } from "../../../lib/mod.ts";
import { createFieldError } from "../../../lib/schema/mod.ts";
import { mayUseIstio } from "../config/options.ts";
import { DIGDIR_SERVICES, type DigdirService, getClientSecretName } from "../resources/application/digdir.ts";
import type { ParsedApplication } from "../resources/application/model.ts";
import type { AuthorizationModel, TokenProvider } from "../resources/mesh/authorization.ts";
import { lacksProxyInjection } from "../resources/mesh/mesh.ts";

const RETRY_INTERVAL_MS = 3000;
const REFRESH_INTERVAL_MS = 15_000;

export interface Tokens {
  readonly providers: AuthorizationModel["providers"];
  readonly problems: readonly Problem[];
  /** Milliseconds until the Secrets are read again. */
  readonly requeueAfter?: number;
}

export function listTokenServices({ spec }: ParsedApplication): DigdirService[] {
  return DIGDIR_SERVICES.filter((service) => spec[service]?.requestAuthentication?.enabled);
}

/**
 * Resolves to the provider of `service`, or to the problem with its Secret. A message names a key, and never its value.
 */
async function readProvider(
  app: ParsedApplication,
  service: DigdirService,
  cache: Reader<typeof Secret>,
): Promise<TokenProvider | Problem> {
  const { enabled, requestAuthentication: authentication } = app.spec[service] ?? {};
  const field = `spec.${service}.requestAuthentication`;
  const createProblem = (cause: string): Problem => ({
    ...pending("TokenSettingsMissing", `${field}: ${cause}, so requests are denied`),
    field,
  });
  const name = authentication?.secretName || (enabled && getClientSecretName(app, service));
  if (!authentication || !name) {
    return { ...createProblem("there is neither a secretName nor an enabled client"), level: "invalid" };
  }
  const ref = { namespace: app.namespace, name };
  const secret = await cache.load(Secret, ref);
  if (!secret) return createProblem(`Secret ${getObjectKey(ref)} does not exist`);

  const keys = ["ISSUER", "JWKS_URI", "CLIENT_ID"].map((key) => `${service.toUpperCase()}_${key}`);
  const values = keys.map((key) => getSecretValue(secret, key)?.trim() ?? "");
  const [issuer = "", jwksUri = "", clientId = ""] = values;
  const invalidIndex = [URL.canParse(issuer), URL.canParse(jwksUri), clientId !== ""].indexOf(false);
  if (invalidIndex >= 0) return createProblem(`Secret ${getObjectKey(ref)} has no usable ${keys[invalidIndex]}`);
  return {
    issuer,
    jwksUri,
    clientId,
    forwardsToken: authentication.forwardJwt,
    usesCookie: (authentication.tokenLocation ?? (service === "idporten" ? "cookie" : "header")) === "cookie",
    paths: authentication.paths ?? [],
    ignoredPaths: authentication.ignorePaths ?? [],
    claimsToHeaders: authentication.outputClaimToHeaders,
  };
}

/**
 * Returns `provider` with the paths of the other providers ignored, so that its token does not authorize those paths.
 */
function ignoreOtherProvidersPaths(provider: TokenProvider, all: readonly TokenProvider[]): TokenProvider {
  const listed = [...provider.paths, ...provider.ignoredPaths];
  const others = all.flatMap(({ paths }) => paths).filter((path) => !listed.includes(path));
  return { ...provider, ignoredPaths: [...provider.ignoredPaths, ...new Set(others)] };
}

export async function readTokens(app: ParsedApplication, cache: Reader<typeof Secret>): Promise<Tokens> {
  const services = listTokenServices(app);
  if (services.length === 0) return { providers: [], problems: [] };
  const field = `spec.${services[0]}.requestAuthentication`;
  if (!app.mesh.enforcesPolicies) {
    const message = `${field} needs a mesh to enforce it, so no host is published`;
    return { providers: [], problems: [{ ...invalid("MeshRequired", message), field }] };
  }
  if (!mayUseIstio(app.settings)) {
    throw createFieldError(
      field,
      undefined,
      "needs --mesh=istio, without which its policies are not updated",
      "MeshUndecided",
    );
  }
  const results = await Promise.all(services.map((service) => readProvider(app, service, cache)));
  const problems = results.filter((result) => "level" in result);
  const providers = results.filter((result) => "issuer" in result);
  if (problems.length > 0) return { providers: "failed", problems, requeueAfter: RETRY_INTERVAL_MS };
  const isUnenforced = lacksProxyInjection(app.mesh, app.namespaceLabels);
  const warnings = isUnenforced
    ? [
      warning(
        "NamespaceNotInMesh",
        `${field} is enforced only in pods that Istio has injected, and namespace ${app.namespace} is not labelled for that`,
      ),
    ]
    : [];
  return {
    providers: providers.map((result) => ignoreOtherProvidersPaths(result, providers)),
    problems: warnings,
    requeueAfter: REFRESH_INTERVAL_MS,
  };
}
