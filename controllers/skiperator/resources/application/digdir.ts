/**
 * Builds the clients for ID-porten and Maskinporten. Digdirator registers them, and writes their settings to Secrets.
 */
import { posix } from "node:path";
import type { KubeObject } from "../../../../lib/kube/mod.ts";
import { type JsonRecord, omitIfEmpty } from "../../../../lib/util/mod.ts";
import { defineStatuslessKind } from "../../api/kinds.ts";
import { defineBuilder, RARE_VENDOR_KIND } from "../builder.ts";
import { appendChecksum } from "../names.ts";
import type { Owner } from "../owner.ts";
import type { ApplicationModel, ParsedApplication } from "./model.ts";

interface Client<Name extends string> extends KubeObject<Name> {
  readonly spec?: JsonRecord;
}

const IDPortenClient = defineStatuslessKind<Client<"IDPortenClient">>(
  "nais.io/v1",
  "IDPortenClient",
  "idportenclients",
);
const MaskinportenClient = defineStatuslessKind<Client<"MaskinportenClient">>(
  "nais.io/v1",
  "MaskinportenClient",
  "maskinportenclients",
);

export const DIGDIR_SERVICES = ["idporten", "maskinporten"] as const;
export type DigdirService = typeof DIGDIR_SERVICES[number];

const KRR_SCOPES = ["krr:global/kontaktinformasjon.read", "krr:global/digitalpost.read"];

export const getClientSecretName = ({ name }: Owner, service: DigdirService): string =>
  appendChecksum(`${service}-${name}`);

/** Returns the Secret of each enabled client, and its mount path in the main container. */
export function getCredentials(app: ParsedApplication): { secret: string; mountPath: string }[] {
  return DIGDIR_SERVICES.filter((service) => app.spec[service]?.enabled)
    .map((service) => ({ secret: getClientSecretName(app, service), mountPath: `/var/run/secrets/skip/${service}` }));
}

const joinUrl = (base: string, path: string): string =>
  base.replace(/\/+$/, "") + posix.normalize(path).replace(/\/$/, "");

export const idportenClientBuilder = defineBuilder(IDPortenClient, {
  watch: () => RARE_VENDOR_KIND,
  build(app: ApplicationModel) {
    const { spec: { idporten }, hosts, settings, name } = app;
    if (!idporten?.enabled) return undefined;
    const { redirectPath, frontchannelLogoutPath, postLogoutRedirectPath, postLogoutRedirectURIs = [] } = idporten;
    const bases = hosts.length > 0 ? hosts.map((host) => `https://${host.name}`) : [settings.idportenFallbackUrl];
    const [base = ""] = bases;
    const integrationType = idporten.integrationType ?? (idporten.scopes?.length ? "api_klient" : "idporten");
    return {
      spec: {
        clientName: idporten.clientName || name,
        secretName: getClientSecretName(app, "idporten"),
        integrationType,
        scopes: integrationType === "krr" ? KRR_SCOPES : ["openid", "profile"],
        clientURI: idporten.clientURI ?? base,
        redirectURIs: bases.map((url) => joinUrl(url, redirectPath ?? "/oauth2/callback")),
        frontchannelLogoutURI: joinUrl(base, frontchannelLogoutPath ?? "/oauth2/logout"),
        postLogoutRedirectURIs: omitIfEmpty([
          ...postLogoutRedirectURIs,
          ...postLogoutRedirectPath ? [joinUrl(base, postLogoutRedirectPath)] : [],
        ]),
        accessTokenLifetime: idporten.accessTokenLifetime,
        sessionLifetime: idporten.sessionLifetime,
      },
    };
  },
});

export const maskinportenClientBuilder = defineBuilder(MaskinportenClient, {
  watch: () => RARE_VENDOR_KIND,
  build(app: ApplicationModel) {
    const { enabled, clientName, scopes = {} } = app.spec.maskinporten ?? {};
    return enabled
      ? { spec: { clientName: clientName || app.name, secretName: getClientSecretName(app, "maskinporten"), scopes } }
      : undefined;
  },
});
