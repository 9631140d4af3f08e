/** Names a provider's child objects and identifies their owner, including objects that Rancher created. */
import {
  appendHash,
  getAppliedHash,
  getControllerRef,
  getObjectKey,
  type KubeObject,
  type ObjectRef,
  parseObjectKey,
} from "../../lib/kube/mod.ts";
import type { App, Role, RoleBinding } from "./kinds.ts";

export const PROVIDER_UID = "portico/provider-uid";
/** Holds the provider's `namespace/name`, which, unlike its uid, survives a restore from backup. */
export const PROVIDER_KEY = "portico/provider";

/** Rancher's client sets this label on every object that it creates. */
const RANCHER_CREATOR = "cattle.io/creator";
const APP_PREFIX = "systemapp-";
const ACCESS_ROLE = /^(.+)-gp-[aur]$/;

export function getWorkloadName({ name }: ObjectRef): string {
  const unhashedName = `external-dns-${name}`;
  return unhashedName.length > 63 || unhashedName.includes(".")
    ? appendHash(unhashedName.replaceAll(".", "-"), name, 63)
    : unhashedName;
}

export function getBindingName(provider: ObjectRef): string {
  return `portico:${provider.namespace}:${getWorkloadName(provider)}`;
}

export function getAppName({ name }: ObjectRef): string {
  return APP_PREFIX + name;
}

export function formatOwnerId(installId: string, { name }: ObjectRef): string {
  return `${installId}_${name}`;
}

/**
 * Returns the `namespace/name` of the provider that owns a workload object, or `undefined`. The object's name must
 * match the annotation, so that a renamed copy of a child is not treated as a child.
 */
export function getWorkloadOwnerKey({ kind, metadata }: KubeObject): string | undefined {
  const key = metadata.annotations?.[PROVIDER_KEY];
  if (!key) return undefined;
  const provider = parseObjectKey(key);
  const isNameConsistent = kind.endsWith("RoleBinding")
    ? metadata.name === getBindingName(provider)
    : metadata.name === getWorkloadName(provider) && metadata.namespace === provider.namespace;
  return isNameConsistent ? key : undefined;
}

/**
 * Returns whether `kind` refers to a provider. Rancher's owner references do not set `controller`, and until 2.5 they
 * used the plural as the kind.
 */
export function isProviderReference({ kind }: { readonly kind: string }): boolean {
  return /^globaldnsproviders?$/i.test(kind);
}

/** Returns the provider name in the name of an access Role or RoleBinding, or `undefined` for other objects. */
export function getAccessRoleProviderName({ kind, metadata: { name } }: KubeObject): string | undefined {
  return (kind === "Role" || kind === "RoleBinding") && !name.includes(":") ? ACCESS_ROLE.exec(name)?.[1] : undefined;
}

/**
 * Returns whether `role` grants access to exactly `provider`. This is false for a renamed copy, which still refers to
 * the original provider or Role.
 */
function isAccessGrantToProvider(role: Role | RoleBinding, provider: string): boolean {
  if (role.kind === "RoleBinding") return role.roleRef?.kind === "Role" && role.roleRef.name === role.metadata.name;
  const [rule, ...otherRules] = role.rules ?? [];
  return otherRules.length === 0 && isProviderReference({ kind: String(rule?.resources) }) &&
    String(rule?.resourceNames) === provider;
}

/**
 * Returns the `namespace/name` of the provider that owns `role`, or `undefined`. A restore from backup may drop the
 * owner reference, so the applied hash or Rancher's label, together with the role's content, also proves ownership.
 */
export function getAccessRoleOwnerKey(role: Role | RoleBinding): string | undefined {
  const { namespace, labels, ownerReferences = [] } = role.metadata;
  const name = getAccessRoleProviderName(role);
  if (name === undefined) return undefined;
  const isGenerated = getAppliedHash(role) !== undefined || labels?.[RANCHER_CREATOR] === "norman";
  const isOwned = ownerReferences.some((reference) => isProviderReference(reference) && reference.name === name) ||
    (isGenerated && isAccessGrantToProvider(role, name));
  return isOwned ? getObjectKey({ namespace, name }) : undefined;
}

/** Returns whether an object has the name of the workload or binding of `provider`. A renamed copy does not. */
export function isProviderWorkload({ metadata: { name } }: KubeObject, provider: ObjectRef): boolean {
  return name === getWorkloadName(provider) || name === getBindingName(provider);
}

/**
 * Returns whether `app` belongs to `provider`. The uid in the label is not compared, because a restore from backup
 * changes the provider's uid.
 */
export function isProviderApp(app: App, provider: ObjectRef): boolean {
  const { metadata: { name, labels }, spec } = app;
  const controller = getControllerRef(app);
  if (name !== getAppName(provider) || (controller && !isProviderReference(controller))) return false;
  if ((spec?.targetNamespace ?? provider.namespace) !== provider.namespace) return false;
  return labels?.[PROVIDER_UID] !== undefined || String(spec?.answers?.txtOwnerId).endsWith(`_${provider.name}`);
}

export function getAppOwnerKey(app: App, namespace: string): string | undefined {
  const provider = { namespace, name: app.metadata.name.slice(APP_PREFIX.length) };
  const isLocal = app.spec?.projectName === `local:${app.metadata.namespace}`;
  return isLocal && isProviderApp(app, provider) ? getObjectKey(provider) : undefined;
}
