/**
 * The Routings that share a host are listed in a ConfigMap, in the namespace of the objects that they have in common.
 * The last member to leave deletes those objects. Each write is conditional on the resourceVersion that was read, so a
 * member that joins concurrently is never lost.
 */
import { ConfigMap, type KubeObject } from "../../../lib/kube/mod.ts";
import {
  type Child,
  child,
  defineIndex,
  type ObjectPatch,
  type OwnedSource,
  ownedSource,
  type Reader,
} from "../../../lib/mod.ts";
import { getOwn } from "../../../lib/util/mod.ts";
import { Routing } from "../api/kinds.ts";
import type { Settings } from "../config/options.ts";
import { isSharedObject, LABEL_PREFIX, NO_PRUNE } from "../resources/metadata.ts";
import { hashHost } from "../resources/names.ts";
import { extractHostNames, getSharedLabels, listHostSharing, type RouterKind } from "../routers/mod.ts";

export type MembershipKind = typeof ConfigMap | typeof Routing | RouterKind;

export const SHARING_FINALIZER = `${LABEL_PREFIX}shared-routing-cleanup`;

const sharedRoutingsByHost = defineIndex(
  Routing,
  ({ metadata, spec }) =>
    spec?.ownership === "Shared" && !metadata.deletionTimestamp ? extractHostNames(spec.hostname) : [],
);

/** The Routing shares `host` through the objects in `namespace`. */
interface Joining {
  readonly action: "join";
  readonly host: string;
  readonly namespace: string;
  readonly memberList: ConfigMap | undefined;
}

/** The Routing may have shared `sharedObjects`, and no longer does. */
interface Leaving {
  readonly action: "leave";
  readonly memberList: ConfigMap | undefined;
  readonly isLastMember: boolean;
  readonly sharedObjects: readonly KubeObject[];
}

export type Membership = Joining | Leaving;

export interface MembershipPlan {
  readonly children: readonly Child[];
  readonly patches: readonly ObjectPatch[];
  readonly deletions: readonly KubeObject[];
}

const getMemberKey = ({ metadata: { namespace, name } }: Routing): string => `${namespace}.${name}`;
const getMemberListName = (host: string): string => `shared-routing-members-${hashHost(host)}`;
const hasFinalizer = ({ metadata }: Routing): boolean => metadata.finalizers?.includes(SHARING_FINALIZER) ?? false;

/** Returns the source of the member lists. It is enabled only if a configured router supports shared hosts. */
export function createMemberListSource(settings: Settings): OwnedSource<typeof ConfigMap> {
  const namespaces = listHostSharing(settings).map((sharing) => sharing.getNamespace(settings));
  return ownedSource(
    ConfigMap,
    { enabled: namespaces.length > 0, namespaces, patched: true },
    { canAdopt: isSharedObject },
  );
}

/**
 * Returns at most one entry for each configured router that supports shared hosts. The Routing joins in
 * `sharedNamespaces`, and leaves in every other namespace.
 */
export async function readMemberships(
  routing: Routing,
  sharedNamespaces: readonly string[],
  settings: Settings,
  cache: Reader<MembershipKind>,
): Promise<Membership[]> {
  const [host] = extractHostNames(routing.spec?.hostname);
  if (!host) return [];
  const memberships = await Promise.all(
    listHostSharing(settings).map(async (sharing): Promise<Membership[]> => {
      const namespace = sharing.getNamespace(settings);
      const isMember = sharedNamespaces.includes(namespace);
      if (!isMember && !hasFinalizer(routing)) return [];
      const sharedObjects = isMember ? [] : sharing.listObjects(host, settings, cache);
      const live = await cache.load(ConfigMap, { namespace, name: getMemberListName(host) });
      const memberList = live && isSharedObject(live) ? live : undefined;
      if (isMember) return [{ action: "join", host, namespace, memberList }];
      // A restore from backup may create the Routings before their member list.
      const keys = [
        ...Object.keys(memberList?.data ?? {}),
        ...cache.find(sharedRoutingsByHost, host).map(getMemberKey),
      ];
      const isLastMember = keys.every((key) => key === getMemberKey(routing));
      return [{ action: "leave", memberList, isLastMember, sharedObjects }];
    }),
  );
  return memberships.flat();
}

function planJoin(routing: Routing, { host, namespace, memberList }: Joining): Partial<MembershipPlan> {
  const data = { [getMemberKey(routing)]: "" };
  if (!memberList) {
    const metadata = { namespace, name: getMemberListName(host), labels: getSharedLabels(host), annotations: NO_PRUNE };
    return { children: [child(ConfigMap, { metadata, data }, { isOwnerless: true })] };
  }
  // Without the finalizer, nothing would remove the key when the Routing is deleted.
  return hasFinalizer(routing) ? { patches: [{ object: memberList, patch: { data } }] } : {};
}

function planLeave(routing: Routing, { memberList, isLastMember, sharedObjects }: Leaving): Partial<MembershipPlan> {
  // The member list is deleted first. A Routing that joins later recreates the objects, and reuses the Secret.
  if (isLastMember) return { deletions: [...memberList ? [memberList] : [], ...sharedObjects] };
  const key = getMemberKey(routing);
  return memberList && getOwn(memberList.data, key) !== undefined
    ? { patches: [{ object: memberList, patch: { data: { [key]: null } } }] }
    : {};
}

/**
 * Returns the writes for `memberships`. It creates at most one member list, since two routers can have one namespace.
 */
export function planMemberships(routing: Routing, memberships: readonly Membership[]): MembershipPlan {
  const plans = memberships.map((membership) =>
    membership.action === "join" ? planJoin(routing, membership) : planLeave(routing, membership)
  );
  return {
    children: plans.flatMap(({ children = [] }) => children).slice(0, 1),
    patches: plans.flatMap(({ patches = [] }) => patches),
    deletions: plans.flatMap(({ deletions = [] }) => deletions),
  };
}
