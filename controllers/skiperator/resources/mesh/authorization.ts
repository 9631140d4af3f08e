/** Builds the policies with which the mesh decides who may request which paths of an Application. */
import type { ObjectRef } from "../../../../lib/kube/mod.ts";
import { omitIfEmpty } from "../../../../lib/util/mod.ts";
import { getConfiguredRouters } from "../../config/options.ts";
import { type DesiredObject, RARE_VENDOR_KIND } from "../builder.ts";
import { buildAppSelector } from "../metadata.ts";
import type { NetworkInput } from "../network/model.ts";
import type { Owner } from "../owner.ts";
import { defineIstioBuilder } from "./builder.ts";
import { AuthorizationPolicy, RequestAuthentication } from "./kinds.ts";

/** A token issuer, and the paths that require one of its tokens. */
export interface TokenProvider {
  readonly issuer: string;
  readonly jwksUri: string;
  readonly clientId: string;
  readonly forwardsToken: boolean;
  readonly usesCookie: boolean;
  readonly paths: readonly string[];
  readonly ignoredPaths: readonly string[];
  readonly claimsToHeaders: readonly { readonly header: string; readonly claim: string }[] | undefined;
}

export interface AuthorizationModel extends NetworkInput {
  readonly allowsAll: boolean;
  readonly allowList: readonly string[];
  /** `failed` means that a provider's settings cannot be read. Every request through a router is then denied. */
  readonly providers: readonly TokenProvider[] | "failed";
  /** The ServiceAccounts that the inbound rules admit. They are resolved only if there is a provider. */
  readonly callers: readonly ObjectRef[];
}

type PolicyRule = NonNullable<NonNullable<AuthorizationPolicy["spec"]>["rules"]>[number];

/** Istio treats this value as an alias for the mesh's actual trust domain. */
const TRUST_DOMAIN = "cluster.local";
export const PROTECTED_PREFIX = "/actuator";

const getProviders = ({ providers }: AuthorizationModel): readonly TokenProvider[] =>
  providers === "failed" ? [] : providers;

/**
 * Returns the sources that match the routers. If a router's namespace is unknown, it returns `undefined`, which matches
 * every caller.
 */
function buildRouterSources({ settings }: Owner): PolicyRule["from"] {
  const namespaces = getConfiguredRouters(settings).map((name) =>
    name === "istio" ? settings.gatewayNamespace : settings.routerNamespace ?? ""
  );
  return namespaces.includes("") ? undefined : [{ source: { namespaces: [...new Set(namespaces)] } }];
}

/** The runtime prunes the policy with the obsolete suffix only after this one is stored, since both have one kind. */
const denyPolicyBuilder = defineIstioBuilder(AuthorizationPolicy, {
  status: { key: "AuthorizationPolicy", fields: ["spec.authorizationSettings", "spec.idporten", "spec.maskinporten"] },
  getName: ({ name, profile }: AuthorizationModel) => name + profile.denyPolicySuffix,
  isGenerated: ({ metadata }, { name, profile }) =>
    [profile.denyPolicySuffix, profile.obsoleteDenyPolicySuffix].some((suffix) => metadata.name === name + suffix),
  build(app) {
    const { allowsAll, allowList, providers, profile } = app;
    if (allowsAll) return undefined;
    const exempt = [
      ...allowList,
      ...getProviders(app).flatMap(({ paths, ignoredPaths }) => [...paths, ...ignoredPaths]),
    ];
    const notPaths = omitIfEmpty(exempt.filter(profile.isExemptFromDenyPolicy));
    const operation = providers === "failed" ? { paths: ["*"] } : { paths: [`${PROTECTED_PREFIX}*`], notPaths };
    return {
      spec: {
        action: "DENY" as const,
        selector: buildAppSelector(app.app),
        rules: [{ from: buildRouterSources(app), to: [{ operation }] }],
      },
    };
  },
});

const requestAuthenticationBuilder = defineIstioBuilder(RequestAuthentication, {
  watch: () => RARE_VENDOR_KIND,
  getName: ({ name }: AuthorizationModel) => `${name}-jwt-authn`,
  build(app) {
    const jwtRules = getProviders(app).map((provider) => ({
      issuer: provider.issuer,
      jwksUri: provider.jwksUri,
      audiences: [provider.clientId],
      forwardOriginalToken: provider.forwardsToken || undefined,
      outputClaimToHeaders: omitIfEmpty(provider.claimsToHeaders),
      fromCookies: provider.usesCookie ? ["BearerToken"] : undefined,
    }));
    return jwtRules.length > 0 ? { spec: { selector: buildAppSelector(app.app), jwtRules } } : undefined;
  },
});

function buildAllowPolicy(
  app: AuthorizationModel,
  rules: readonly PolicyRule[],
): DesiredObject<AuthorizationPolicy> | undefined {
  const isNeeded = rules.length > 0 && getProviders(app).length > 0 && !app.allowsAll;
  return isNeeded ? { spec: { selector: buildAppSelector(app.app), rules } } : undefined;
}

const tokenPolicyBuilder = defineIstioBuilder(AuthorizationPolicy, {
  getName: ({ name }: AuthorizationModel) => `${name}-jwt-auth`,
  build: (app) =>
    buildAllowPolicy(
      app,
      getProviders(app).map(({ paths, ignoredPaths, issuer, clientId }) => ({
        from: buildRouterSources(app),
        to: [{
          operation: paths.length + ignoredPaths.length > 0
            ? { paths: omitIfEmpty(paths), notPaths: omitIfEmpty(ignoredPaths) }
            : { paths: ["/*"] },
        }],
        when: [
          { key: "request.auth.claims[iss]", values: [issuer] },
          { key: "request.auth.claims[aud]", values: [clientId] },
        ],
      })),
    ),
});

const openPathsPolicyBuilder = defineIstioBuilder(AuthorizationPolicy, {
  getName: ({ name }: AuthorizationModel) => `${name}-allow-paths`,
  build(app) {
    const providers = getProviders(app);
    if (providers.length === 0) return undefined;
    const guarded = providers.flatMap(({ paths }) => paths);
    const ignored = providers.flatMap(({ ignoredPaths }) => ignoredPaths).filter((path) => !guarded.includes(path));
    const paths = [...new Set([...ignored, ...app.allowList])].filter(Boolean);
    const principals = app.callers.map(({ namespace, name }) => `${TRUST_DOMAIN}/ns/${namespace}/sa/${name}`);
    return buildAllowPolicy(app, [
      ...paths.length > 0 ? [{ from: buildRouterSources(app), to: [{ operation: { paths } }] }] : [],
      ...principals.length > 0 ? [{ from: [{ source: { principals } }] }] : [],
    ]);
  },
});

export const authorizationBuilders = [
  denyPolicyBuilder,
  requestAuthenticationBuilder,
  tokenPolicyBuilder,
  openPathsPolicyBuilder,
];
