import 'reflect-metadata';
import { createPrivateKey, KeyObject, X509Certificate } from 'node:crypto';
import * as x509 from '@peculiar/x509';
import type { KeyPair } from '../../lib/pem.ts';

const ECDSA = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
/** The fork's authority has such a key. */
const RSA = { name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256' };
const YEAR_MS = 365 * 86_400_000;
/** For an API server whose clock is behind ours. */
const BACKDATE_MS = 3_600_000;

const newKeys = () => crypto.subtle.generateKey(ECDSA, true, ['sign', 'verify']);

const validFor = (years: number) => ({
  notBefore: new Date(Date.now() - BACKDATE_MS),
  notAfter: new Date(Date.now() + years * YEAR_MS),
});

function pairOf(certificate: x509.X509Certificate, keys: Awaited<ReturnType<typeof newKeys>>): KeyPair {
  const cert = `${certificate.toString('pem')}\n`;
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString();
  return { cert, key, leaf: new X509Certificate(cert) };
}

export async function issueAuthority(): Promise<KeyPair> {
  const keys = await newKeys();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: 'CN=whereabouts-ca',
    keys,
    signingAlgorithm: ECDSA,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      // During a rotation two authorities have one name.
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
    ...validFor(10),
  });
  return pairOf(certificate, keys);
}

/** The authority's key must be RSA or P-256. */
export async function issueServing(authority: KeyPair, host: string): Promise<KeyPair> {
  const keys = await newKeys();
  const issuer = new x509.X509Certificate(authority.leaf.toString());
  const issuerId = issuer.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId;
  const signer = createPrivateKey(authority.key);
  const algorithm = signer.asymmetricKeyType === 'rsa' ? RSA : ECDSA;
  const certificate = await x509.X509CertificateGenerator.create({
    subject: 'CN=whereabouts-webhook',
    issuer: issuer.subjectName,
    publicKey: keys.publicKey,
    signingKey: signer.toCryptoKey(algorithm, false, ['sign']),
    signingAlgorithm: algorithm,
    extensions: [
      new x509.SubjectAlternativeNameExtension([{ type: 'dns', value: host }]),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      ...(issuerId ? [new x509.AuthorityKeyIdentifierExtension(issuerId)] : []),
    ],
    ...validFor(1),
  });
  return pairOf(certificate, keys);
}
