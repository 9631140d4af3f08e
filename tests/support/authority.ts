// The certificate library needs this polyfill loaded first.
import "reflect-metadata";
import * as x509 from "@peculiar/x509";
import { isIP } from "node:net";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY_MS = 86_400_000;

/** A certificate and its private key, both in PEM format. */
export interface KeyPair {
  cert: string;
  key: string;
}

const generateKeys = () => crypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
const getValidityPeriod = () => ({
  notBefore: new Date(Date.now() - DAY_MS),
  notAfter: new Date(Date.now() + 30 * DAY_MS),
});

/** A temporary certificate authority. */
export class CertificateAuthority {
  /** The root certificate, in PEM format. */
  readonly cert: string;

  private constructor(private readonly root: x509.X509Certificate, private readonly signingKey: CryptoKey) {
    this.cert = `${root.toString("pem")}\n`;
  }

  static async create(): Promise<CertificateAuthority> {
    const keys = await generateKeys();
    const root = await x509.X509CertificateGenerator.createSelfSigned({
      name: "CN=Portico test authority",
      keys,
      signingAlgorithm: ALGORITHM,
      ...getValidityPeriod(),
      extensions: [
        new x509.BasicConstraintsExtension(true, undefined, true),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      ],
    });
    return new CertificateAuthority(root, keys.privateKey);
  }

  /** Resolves to a server certificate for `hosts`, which are DNS names or IP addresses. */
  issueServerCertificate(hosts: string[] = ["127.0.0.1", "localhost"]): Promise<KeyPair> {
    return this.#issueCertificate(
      [{ CN: ["server"] }],
      [
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
        new x509.SubjectAlternativeNameExtension(
          hosts.map((value): x509.JsonGeneralName => ({ type: isIP(value) ? "ip" : "dns", value })),
        ),
      ],
    );
  }

  /** Resolves to a client certificate that Kubernetes authenticates as `user` in `groups`. */
  issueClientCertificate(user: string, groups: string[] = []): Promise<KeyPair> {
    return this.#issueCertificate(
      [...groups.map((group) => ({ O: [group] })), { CN: [user] }],
      [new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth])],
    );
  }

  async #issueCertificate(subject: x509.JsonName, extensions: x509.Extension[]): Promise<KeyPair> {
    const { publicKey, privateKey } = await generateKeys();
    const cert = await x509.X509CertificateGenerator.create({
      subject,
      issuer: this.root.subject,
      publicKey,
      signingKey: this.signingKey,
      signingAlgorithm: ALGORITHM,
      ...getValidityPeriod(),
      extensions,
    });
    const key = x509.PemConverter.encode(await crypto.subtle.exportKey("pkcs8", privateKey), "PRIVATE KEY");
    return { cert: `${cert.toString("pem")}\n`, key: `${key}\n` };
  }
}
