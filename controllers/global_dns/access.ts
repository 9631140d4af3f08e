/** Builds the Roles and RoleBindings that grant a provider's creator and members access to it. */
import { type Child, child, type Problem, toProblems, warning } from "../../lib/mod.ts";
import { createFieldError } from "../../lib/schema/mod.ts";
import { compareStrings, omitIfEmpty, quote } from "../../lib/util/mod.ts";
import { hasOnlyReferences } from "./credentials.ts";
import { type Cache, MANAGEMENT_GROUP, Provider, RBAC_GROUP, Role, RoleBinding } from "./kinds.ts";
import { PROVIDER_UID } from "./names.ts";
import { CREATOR, findUsersByPrincipal } from "./rancher.ts";
import { findUnknownFields, Member, MemberList, parseFields } from "./schema.ts";

interface Subject {
  readonly kind: "User" | "Group";
  readonly name: string;
}

interface Grant extends Subject {
  readonly accessType: string;
}

export interface AccessPlan {
  /** Empty if `spec.members` cannot be parsed. The existing roles are then left unchanged. */
  readonly children: readonly Child[];
  readonly problems: readonly Problem[];
}

const READ_VERBS = ["get", "list", "watch"];
const ACCESS_LEVELS = [
  { accessType: "owner", suffix: "a", verbs: ["*"] },
  { accessType: "member", suffix: "u", verbs: ["update", ...READ_VERBS] },
  { accessType: "read-only", suffix: "r", verbs: READ_VERBS },
];
/** Matches the RBAC subjects that are as broad as the member name `*`. */
const ALL_USERS_PATTERN = /^system:(authenticated|unauthenticated|anonymous|serviceaccounts)$/;

function resolveSubject(
  { userName, userPrincipalName, groupPrincipalName }: Member,
  path: string,
  cache: Cache,
): Subject {
  if (userName && groupPrincipalName) {
    throw createFieldError(path, undefined, "has both userName and groupPrincipalName");
  }
  const name = userName || groupPrincipalName || userPrincipalName;
  if (!name) throw createFieldError(path, undefined, "names no user or group");
  if (name === "*") return { kind: "Group", name: "system:authenticated" };
  if (userName || groupPrincipalName) return { kind: userName ? "User" : "Group", name };
  const [user, ...otherUsers] = findUsersByPrincipal(cache, name);
  if (user && otherUsers.length === 0) return { kind: "User", name: user };
  throw createFieldError(
    `${path}.userPrincipalName`,
    undefined,
    `is ${quote(name)}, which ${user ? "several Users have" : "no User has"}`,
  );
}

function parseGrant(provider: Provider, declared: unknown, path: string, cache: Cache): Grant {
  const member = parseFields(Member, declared, path);
  const [unknownField] = findUnknownFields(Member, declared, path);
  if (unknownField && !member.accessType) {
    throw createFieldError(unknownField, undefined, "is not a known field, and may be a misspelling of accessType");
  }
  const accessType = member.accessType || "owner";
  if (!ACCESS_LEVELS.some((level) => level.accessType === accessType)) {
    throw createFieldError(
      `${path}.accessType`,
      undefined,
      `is ${quote(accessType)}, which is not owner, member or read-only`,
    );
  }
  const subject = resolveSubject(member, path, cache);
  if (ALL_USERS_PATTERN.test(subject.name) && !(accessType === "read-only" && hasOnlyReferences(provider))) {
    throw createFieldError(
      path,
      undefined,
      "matches all users, which requires read-only access and a credential in a Secret",
    );
  }
  return { ...subject, accessType };
}

/** Returns the subjects of `grants`, sorted and without duplicates. */
function listSubjects(grants: readonly Grant[]): (Subject & { apiGroup: string })[] {
  const distinct = new Map(grants.map(({ kind, name }) => [kind + name, { apiGroup: RBAC_GROUP, kind, name }]));
  return [...distinct.values()].sort((a, b) => compareStrings(a.name, b.name) || compareStrings(a.kind, b.kind));
}

function buildRoles(
  { metadata: provider }: Provider,
  grants: readonly Grant[],
  existingBindings: readonly RoleBinding[],
): Child[] {
  return ACCESS_LEVELS.flatMap(({ accessType, suffix, verbs }) => {
    const subjects = listSubjects(grants.filter((grant) => grant.accessType === accessType));
    const name = `${provider.name}-gp-${suffix}`;
    // Pruning is deferred while any other role has a problem. A binding that has subjects is therefore emptied first,
    // so that revocation is never deferred.
    const isInUse = existingBindings.some((binding) => binding.metadata.name === name && binding.subjects?.length);
    if (subjects.length === 0 && accessType !== "owner" && !isInUse) return [];
    const metadata = { namespace: provider.namespace, name, labels: { [PROVIDER_UID]: provider.uid } };
    const role = child(Role, {
      metadata,
      rules: [{ apiGroups: [MANAGEMENT_GROUP], resources: [Provider.plural], resourceNames: [provider.name], verbs }],
    });
    const roleRef = { apiGroup: RBAC_GROUP, kind: "Role", name };
    // The binding depends on the Role, because binding to a foreign Role of this name would grant its permissions.
    return [role, child(RoleBinding, { metadata, roleRef, subjects: omitIfEmpty(subjects) }, { after: [role] })];
  });
}

/** Returns the provider's unparsed members and its creator, each with the `path` to use in messages. */
function listDeclaredMembers({ metadata, spec }: Provider): { member: unknown; path: string }[] {
  const { members = [] } = parseFields(MemberList, spec ?? {}, "spec");
  const declared = members.map((member, i) => ({ member, path: `spec.members[${i}]` }));
  const creator = metadata.annotations?.[CREATOR]?.trim();
  return creator ? [...declared, { member: { userName: creator }, path: `The annotation ${CREATOR}` }] : declared;
}

/** Returns the access roles of `provider`. An invalid member is skipped and reported as a warning. */
export function planAccess(
  provider: Provider,
  cache: Cache,
  existingBindings: readonly RoleBinding[] = [],
): AccessPlan {
  const problems: Problem[] = [];
  try {
    const grants = listDeclaredMembers(provider).flatMap(({ member, path }) => {
      try {
        return parseGrant(provider, member, path, cache);
      } catch (error) {
        problems.push(
          ...toProblems(error).map(({ message }) => warning("MemberSkipped", `${message}, so it is skipped`)),
        );
        return [];
      }
    });
    return { children: buildRoles(provider, grants, existingBindings), problems };
  } catch (error) {
    return { children: [], problems: toProblems(error) };
  }
}
