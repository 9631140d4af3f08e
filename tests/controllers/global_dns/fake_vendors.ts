/**
 * Fakes of Route 53, Cloudflare and AliDNS on loopback, sufficient for external-dns to publish to one zone. Each
 * validates the credential as its vendor does. `env` directs every request of external-dns to the fakes, and no request
 * is forwarded.
 */
import { createHmac, hash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { type AddressInfo, connect } from "node:net";
import type { Cluster, Json } from "../../support/mod.ts";

export interface Account {
  zone: string;
  /** The access key id, or the Cloudflare email address. */
  id: string | undefined;
  secret: string;
  /** The initial records of the Cloudflare zone. */
  records?: Json[];
}

const ALIDNS_HOST = "alidns.aliyuncs.com";
const ASSUMED = { id: "ASSUMEDKEYID", secret: "assumed-secret" };

const createXmlResponse = (content: string) => new Response(content, { headers: { "content-type": "text/xml" } });
const encodeRfc3986 = (content: string) =>
  encodeURIComponent(content).replace(
    /[!'()*]/g,
    (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`,
  );
const formatSortedQuery = (params: Iterable<[string, string]>) =>
  [...params].sort(([a], [b]) => a < b ? -1 : 1).map((pair) => pair.map(encodeRfc3986).join("=")).join("&");

function hasAwsSignature(
  { method, url, headers }: Request,
  body: string,
  { id, secret }: Omit<Account, "zone">,
): boolean {
  const [, keyId, scope = "", signed = "", signature] =
    /Credential=(\w+)\/(\S+), SignedHeaders=(\S+), Signature=(\w+)/.exec(headers.get("authorization") ?? "") ?? [];
  const { pathname, searchParams } = new URL(url);
  const lines = signed.split(";").map((name) => `${name}:${headers.get(name)}\n`).join("");
  const canonical = [method, pathname, formatSortedQuery(searchParams), lines, signed, hash("sha256", body)].join("\n");
  const content = ["AWS4-HMAC-SHA256", headers.get("x-amz-date"), scope, hash("sha256", canonical)].join("\n");
  const key = scope.split("/").reduce<string | Uint8Array>(
    (key, step) => createHmac("sha256", key).update(step).digest(),
    `AWS4${secret}`,
  );
  return keyId === id && signature === createHmac("sha256", key).update(content).digest("hex");
}

export class FakeVendors implements AsyncDisposable {
  /** Each created record as `name type value`, followed by `proxied` if it is proxied. */
  readonly created: string[] = [];
  /** The ids of the deleted Cloudflare records. */
  readonly deleted: string[] = [];
  /** Requests that had an invalid credential or that no fake implements. */
  readonly rejected: string[] = [];
  assumedRole: string | undefined;
  env: Record<string, string> = {};
  readonly #cleanup = new AsyncDisposableStack();

  private constructor(private readonly account: Account) {}

  static async start(cluster: Cluster, account: Account): Promise<FakeVendors> {
    const fakeVendors = new FakeVendors(account);
    const startServer = (tls = {}) =>
      fakeVendors.#cleanup.use(
        Deno.serve(
          { hostname: "127.0.0.1", port: 0, onListen() {}, ...tls },
          (request) => fakeVendors.#handleRequest(request),
        ),
      ).addr.port;
    const [httpPort, httpsPort] = [
      startServer(),
      startServer(await cluster.authority.issueServerCertificate([ALIDNS_HOST])),
    ];
    // Alibaba's client supports a proxy but no custom endpoint. Every tunnel connects to `httpsPort`, whatever its
    // host.
    const proxy = createServer((_, response) => response.writeHead(502).end()).on("connect", (_, client) => {
      const tunnel = connect(httpsPort, "127.0.0.1", () => {
        client.write("HTTP/1.1 200 OK\r\n\r\n");
        client.pipe(tunnel).pipe(client);
      });
      for (const socket of [client, tunnel]) socket.on("error", () => [client, tunnel].forEach((end) => end.destroy()));
    }).listen(0, "127.0.0.1");
    await once(proxy, "listening");
    fakeVendors.#cleanup.defer(() => void proxy.close());
    const proxyUrl = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
    fakeVendors.env = {
      AWS_ENDPOINT_URL: `http://127.0.0.1:${httpPort}`,
      AWS_EC2_METADATA_SERVICE_ENDPOINT: `http://127.0.0.1:${httpPort}`,
      CLOUDFLARE_BASE_URL: `http://127.0.0.1:${httpPort}/cloudflare/`,
      HTTPS_PROXY: proxyUrl,
      HTTP_PROXY: proxyUrl,
      SSL_CERT_FILE: cluster.writeFile("authority.pem", cluster.authority.cert),
    };
    return fakeVendors;
  }

  async #handleRequest(request: Request): Promise<Response> {
    const [url, body] = [new URL(request.url), await request.text()];
    const response = url.hostname === ALIDNS_HOST
      ? this.#handleAlidns(request, new URLSearchParams(`${url.searchParams}&${body}`))
      : url.pathname.startsWith("/cloudflare/")
      ? this.#handleCloudflare(request, url, body)
      : this.#handleAws(request, url, body);
    if (!response) this.rejected.push(`${request.method} ${url}`);
    return response ?? new Response("Refused", { status: 403 });
  }

  #handleAws(request: Request, { pathname }: URL, body: string): Response | undefined {
    if (!hasAwsSignature(request, body, this.assumedRole ? ASSUMED : this.account)) return;
    if (pathname === "/") {
      this.assumedRole = new URLSearchParams(body).get("RoleArn")!;
      return createXmlResponse(
        `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>${ASSUMED.id}</AccessKeyId>
        <SecretAccessKey>${ASSUMED.secret}</SecretAccessKey><SessionToken>token</SessionToken>
        <Expiration>2099-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`,
      );
    }
    if (pathname.endsWith("/hostedzone")) {
      return createXmlResponse(`<ListHostedZonesResponse><HostedZones><HostedZone><Id>/hostedzone/Z1</Id>
        <Name>${this.account.zone}.</Name><Config><PrivateZone>false</PrivateZone></Config></HostedZone></HostedZones>
        <IsTruncated>false</IsTruncated></ListHostedZonesResponse>`);
    }
    if (!/\/Z1\/rrset\/?$/.test(pathname)) return;
    for (const [change] of body.matchAll(/<Change>.*?<\/Change>/g)) {
      const fields = ["Name", "Type", "Value"].map((tag) => new RegExp(`<${tag}>(.*?)</`).exec(change)![1]);
      this.created.push(fields.join(" ").replaceAll("&#34;", '"'));
    }
    return createXmlResponse("<Response></Response>");
  }

  #handleCloudflare({ method, headers }: Request, { pathname, searchParams }: URL, body: string): Response | undefined {
    const { id, secret, zone: name, records = [] } = this.account;
    const credentials = ["authorization", "x-auth-email", "x-auth-key"].map((header) => headers.get(header));
    if (String(credentials) !== String(id ? [null, id, secret] : [`Bearer ${secret}`, null, null])) return;
    const createResponse = (result: Json) => Response.json({ success: true, errors: [], messages: [], result });
    const createPageResponse = (items: Json[]) =>
      createResponse(Number(searchParams.get("page") ?? 1) === 1 ? items : []);
    const zone = { id: "Z1", name, plan: { is_subscribed: false } };
    switch (`${method} ${pathname.slice("/cloudflare".length)}`) {
      case "GET /zones":
        return createPageResponse([zone]);
      case "GET /zones/Z1":
        return createResponse(zone);
      case "GET /zones/Z1/dns_records":
        return createPageResponse(records);
      case "POST /zones/Z1/dns_records/batch": {
        const { posts = [], deletes = [] } = JSON.parse(body);
        this.deleted.push(...deletes.map(({ id }: Json) => id));
        for (const { name, type, content, proxied } of posts) {
          this.created.push(`${name} ${type} ${content}${proxied ? " proxied" : ""}`);
        }
        return createResponse({});
      }
    }
  }

  #handleAlidns({ method }: Request, params: URLSearchParams): Response | undefined {
    const { Signature, ...signed } = Object.fromEntries(params);
    const content = [method, "/", formatSortedQuery(Object.entries(signed))].map(encodeRfc3986).join("&");
    const signature = createHmac("sha1", `${this.account.secret}&`).update(content).digest("base64");
    if (signed.AccessKeyId !== this.account.id || Signature !== signature) return;
    if (signed.Action === "AddDomainRecord") {
      this.created.push(`${signed.RR}.${signed.DomainName} ${signed.Type} ${signed.Value}`);
    }
    return Response.json({ PageNumber: 1, TotalCount: 1, Domains: { Domain: [{ DomainName: this.account.zone }] } });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#cleanup.disposeAsync();
  }
}
