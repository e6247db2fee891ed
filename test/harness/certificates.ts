import 'reflect-metadata';
import { KeyObject } from 'node:crypto';
import * as x509 from '@peculiar/x509';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const DAY_MS = 86_400_000;

const newKeys = () => crypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
const validity = () => ({
  notBefore: new Date(Date.now() - DAY_MS),
  notAfter: new Date(Date.now() + 30 * DAY_MS),
});

/** A new certificate authority: a root, or an intermediate under the `signer` of another. Certificates and keys are PEM text. */
export async function createAuthority(parent?: { name: string; key: CryptoKey }) {
  const authorityKeys = await newKeys();
  const signer = { name: `CN=test-ca-${crypto.randomUUID()}`, key: authorityKeys.privateKey };
  const authority = await x509.X509CertificateGenerator.create({
    subject: signer.name,
    issuer: (parent ?? signer).name,
    publicKey: authorityKeys.publicKey,
    signingKey: (parent ?? signer).key,
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ],
    ...validity(),
  });

  /** A certificate for a client, or for a server at the IP `addresses` and as localhost. */
  async function issue(subject: string, addresses: string[] = []) {
    const keys = await newKeys();
    const names = addresses.map((value) => ({ type: 'ip' as const, value }));
    const certificate = await x509.X509CertificateGenerator.create({
      subject,
      issuer: authority.subject,
      publicKey: keys.publicKey,
      signingKey: authorityKeys.privateKey,
      signingAlgorithm: ALGORITHM,
      extensions: [new x509.SubjectAlternativeNameExtension([{ type: 'dns', value: 'localhost' }, ...names])],
      ...validity(),
    });
    const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }) as string;
    return { cert: `${certificate.toString('pem')}\n`, key };
  }

  return { ca: `${authority.toString('pem')}\n`, issue, signer };
}
