/** Reads the API server's audit log, which records Portico's requests independently of Portico. */
import { Buffer } from "node:buffer";

export interface AuditEntry {
  user: string;
  verb: string;
  /** The plural resource name, such as `certificates`. */
  resource: string;
  subresource: string | undefined;
  namespace: string | undefined;
  name: string | undefined;
  code: number;
  uri: string;
  /** The API server's error message, if the request failed. */
  message?: string;
}

export const AUDIT_POLICY = {
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  omitStages: ["RequestReceived"],
  rules: [
    { level: "None", users: ["admin", "system:apiserver"] },
    { level: "Metadata" },
  ],
};

const WRITE_VERBS = new Set(["create", "update", "patch", "delete", "deletecollection"]);

/** Returns whether the entry is a mutating request. Requests for Leases, dry runs and access reviews are excluded. */
export function isWrite({ verb, resource, uri }: AuditEntry): boolean {
  return WRITE_VERBS.has(verb) && resource !== "leases" && !resource.endsWith("reviews") && !/[?&]dryRun=/.test(uri);
}

/** Returns whether RBAC denied the request. The 403 for a create in a terminating namespace is excluded. */
export function isPermissionDenied({ code, message }: AuditEntry): boolean {
  return code === 403 && !message?.includes("because it is being terminated");
}

export function formatAuditEntry({ verb, resource, subresource, namespace, name, code }: AuditEntry): string {
  const joinPath = (...parts: (string | undefined)[]) => parts.filter(Boolean).join("/");
  return `${verb} ${joinPath(resource, subresource)} ${joinPath(namespace, name)}: ${code}`;
}

export class AuditLog {
  readonly #entries: AuditEntry[] = [];
  #offset = 0;

  constructor(readonly path: string) {}

  /** Returns all entries so far. Each call parses only the lines that were appended since the previous call. */
  readEntries(): readonly AuditEntry[] {
    using file = Deno.openSync(this.path);
    const buffer = Buffer.alloc(file.statSync().size - this.#offset);
    file.seekSync(this.#offset, Deno.SeekMode.Start);
    const bytesRead = buffer.subarray(0, file.readSync(buffer) ?? 0);
    const completeLines = bytesRead.subarray(0, bytesRead.lastIndexOf("\n") + 1);
    this.#offset += completeLines.length;
    for (const line of completeLines.toString().split("\n").slice(0, -1)) {
      const { user, verb, stage, objectRef = {}, responseStatus, requestURI } = JSON.parse(line);
      // An accepted watch is logged twice: when it starts and when it ends.
      if (verb === "watch" && stage === "ResponseComplete" && responseStatus?.code === 200) continue;
      if (stage === "ResponseStarted" && responseStatus?.code !== 200) continue;
      const { resource = "", subresource, namespace, name } = objectRef;
      const code = responseStatus?.code;
      const error = code >= 400 && { message: responseStatus.message };
      this.#entries.push({
        user: user.username,
        verb,
        resource,
        subresource,
        namespace,
        name,
        code,
        uri: requestURI,
        ...error,
      });
    }
    return this.#entries;
  }
}
