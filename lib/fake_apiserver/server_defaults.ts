/**
 * Approximates the API server's defaulting when a dry run is not available. A live value is kept if the server would
 * default to it again or would normalise the new value to it, so that it is not reported as a change.
 */
import { getApiGroup, type Kind } from "../kube/objects.ts";
import { parseQuantity } from "../kube/quantities.ts";
import { getOwn, isJsonEqual, isRecord, type JsonRecord } from "../util/json.ts";

const ROLLING = { maxSurge: "25%", maxUnavailable: "25%" };

/** Kubernetes' defaults by field name. A function computes the default from the sibling fields. */
const DEFAULTS: JsonRecord = {
  replicas: 1,
  revisionHistoryLimit: 10,
  progressDeadlineSeconds: 600,
  strategy: { type: "RollingUpdate", rollingUpdate: ROLLING },
  rollingUpdate: ({ type }: JsonRecord) => type === "Recreate" ? undefined : ROLLING,
  ...ROLLING,
  creationTimestamp: null,
  dnsPolicy: "ClusterFirst",
  restartPolicy: "Always",
  schedulerName: "default-scheduler",
  securityContext: {},
  serviceAccount: ({ serviceAccountName }: JsonRecord) => serviceAccountName,
  terminationGracePeriodSeconds: 30,
  imagePullPolicy: ({ image }: JsonRecord) =>
    /:latest(@|$)|(^|\/)[^:@/]+$/.test(String(image)) ? "Always" : "IfNotPresent",
  resources: {},
  terminationMessagePath: "/dev/termination-log",
  terminationMessagePolicy: "File",
  scheme: "HTTP",
  timeoutSeconds: 1,
  periodSeconds: 10,
  successThreshold: 1,
  failureThreshold: 3,
  defaultMode: 0o644,
  expirationSeconds: 3600,
  apiVersion: "v1",
  divisor: "0",
  protocol: "TCP",
  targetPort: ({ port }: JsonRecord) => port,
  sessionAffinity: "None",
  internalTrafficPolicy: "Cluster",
  ipFamilyPolicy: "SingleStack",
  minReplicas: 1,
  apiGroup: ({ kind }: JsonRecord) => kind === "ServiceAccount" ? undefined : "rbac.authorization.k8s.io",
};
/** The fields of a Service that the server allocates and preserves on update. */
const ALLOCATED = ["clusterIP", "clusterIPs", "ipFamilies"];
const DEFAULT_TYPES: readonly unknown[] = ["ClusterIP", "Opaque", "RollingUpdate"];
/** The server omits these fields when they are empty or zero. In most other fields a zero is stored and significant. */
const DROPPED_WHEN_ZERO = ["value", "initialDelaySeconds", "readOnly", "subPath", "name", "apiGroup", "host"];

/** Returns `quantity` as a rounded decimal string, so that `0.1Gi` equals the same amount written in bytes. */
const normalizeQuantity = (quantity: unknown): string => parseQuantity(quantity).toPrecision(14);

function isDefault(key: string, value: unknown, siblings: JsonRecord): boolean {
  if (ALLOCATED.includes(key)) return true;
  if (key === "type") return DEFAULT_TYPES.includes(value);
  const known = getOwn(DEFAULTS, key);
  return isJsonEqual(value, typeof known === "function" ? known(siblings) : known);
}

/**
 * Returns a function that finds the item of `live` that corresponds to a new item: by name if it has one, otherwise by
 * index.
 */
function createItemMatcher(live: readonly unknown[]): (item: unknown, i: number) => unknown {
  const liveByName = new Map(live.map((item) => [isRecord(item) && item.name, item]));
  return (item, i) => isRecord(item) && typeof item.name === "string" ? liveByName.get(item.name) : live[i];
}

function normalizeValue(next: unknown, live: unknown, field: string): unknown {
  if (Array.isArray(next) && Array.isArray(live)) {
    const findLiveItem = createItemMatcher(live);
    return next.map((item, i) => normalizeValue(item, findLiveItem(item, i), field));
  }
  // The keys of these maps are user-defined, so no default applies to them.
  if (!isRecord(next) || !isRecord(live) || /^(labels|matchLabels|annotations|data|nodeSelector)$/.test(field)) {
    return next;
  }
  const entries = Object.entries(next).flatMap(([key, value]) => {
    const liveValue = getOwn(live, key);
    const isEmpty = Array.isArray(value) ? value.length === 0 : !value && DROPPED_WHEN_ZERO.includes(key);
    if (value === undefined || (liveValue === undefined && isEmpty)) return [];
    const isQuantity = field === "limits" || field === "requests" || key === "divisor";
    if (isQuantity && parseQuantity(value) >= 0 && normalizeQuantity(value) === normalizeQuantity(liveValue)) {
      return [[key, liveValue]];
    }
    return [[key, normalizeValue(value, liveValue, key)]];
  });
  const defaulted = Object.entries(live).filter(([key, value]) =>
    getOwn(next, key) === undefined && isDefault(key, value, next)
  );
  return Object.fromEntries([...entries, ...defaulted]);
}

/**
 * Returns the body `next` with the defaulted values of the body `live` restored. A custom resource is returned
 * unchanged.
 */
export function applyServerDefaults(kind: Kind, next: JsonRecord, live: JsonRecord): JsonRecord {
  return /^[^.]*$|\.k8s\.io$/.test(getApiGroup(kind)) ? normalizeValue(next, live, "") as JsonRecord : next;
}
