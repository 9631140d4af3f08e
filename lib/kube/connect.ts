/** Opens the first connection to a cluster. Each failure produces a one-line error with a remediation. */
import { X509Certificate } from "node:crypto";
import { getErrorMessage, quote } from "../util/strings.ts";
import { Client } from "./client.ts";
import { readCaCertificate } from "./credentials.ts";
import { ConfigError, ConnectionError, hasStatusCode } from "./errors.ts";
import type { Connection } from "./kubeconfig.ts";
import { Transport } from "./transport.ts";

export interface ConnectedCluster {
  readonly client: Client;
  /** The server's minor version, such as 34 for Kubernetes 1.34. */
  readonly minorVersion: number;
}

/** Matches the codes of certificate errors, such as `CERT_HAS_EXPIRED` and `ERR_TLS_CERT_ALTNAME_INVALID`. */
const CERTIFICATE_ERROR_CODE = /CERT|ISSUER|UNABLE_TO_VERIFY/;

/** Returns the code of the socket or TLS error that caused `error`, or an empty string if there is none. */
function getSystemErrorCode(error: unknown): string {
  const cause = error instanceof ConnectionError ? error.cause : error;
  return cause instanceof Error && "code" in cause ? String(cause.code) : "";
}

/**
 * Returns the remediation for the certificate error `errorCode`. Go accepts a server's leaf certificate as a CA, but
 * Deno's TLS library requires the issuer's certificate.
 */
function getTlsRemediation(errorCode: string, connection: Connection): string {
  try {
    const { ca, subject, issuer } = new X509Certificate(readCaCertificate(connection) ?? "");
    if (!ca && subject !== issuer && errorCode === "UNABLE_TO_VERIFY_LEAF_SIGNATURE") {
      return "The kubeconfig's certificate-authority is a server's own certificate, which kubectl accepts and Portico " +
        `cannot. Put the certificate of its issuer, ${quote(issuer.replaceAll("\n", ", "))}, there instead`;
    }
  } catch { /* The CA certificate is unreadable, so only the general remediation applies. */ }
  return "Check certificate-authority, tls-server-name and the client certificate in the kubeconfig";
}

function describeConnectError(error: unknown, server: string, connection: Connection): string {
  const user = connection.user.name;
  if (hasStatusCode(error, 401, 403)) {
    return `Cannot authenticate to ${server}: it rejects the credentials of ${
      quote(user)
    }. Renew them, or check --context`;
  }
  const errorCode = getSystemErrorCode(error);
  const remediation = CERTIFICATE_ERROR_CODE.test(errorCode)
    ? getTlsRemediation(errorCode, connection)
    : "Check that the cluster is up, and --kubeconfig and --context";
  return `Cannot reach the cluster at ${server}: ${getErrorMessage(error)}. ${remediation}`;
}

/**
 * Verifies that `connection` works, and resolves to a client and the server's version. Throws `ConfigError` otherwise.
 */
export async function connect(connection: Connection): Promise<ConnectedCluster> {
  const transport = new Transport(connection);
  const client = new Client(transport);
  const get = <T>(path: string): Promise<T> => client.request<T>({ method: "GET", path, timeoutMs: 15_000 });
  try {
    // `/version` allows anonymous requests, so only `/api` verifies the credentials.
    const [version] = await Promise.all([get<{ minor: string }>("/version"), get("/api")]);
    return { client, minorVersion: Number.parseInt(version.minor) };
  } catch (cause) {
    if (cause instanceof ConfigError) throw cause;
    await transport.close();
    throw new ConfigError(describeConnectError(cause, transport.server.origin, connection), { cause });
  }
}
