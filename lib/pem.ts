import { createPrivateKey, X509Certificate } from 'node:crypto';

/** A certificate and its private key, as PEM text. */
export interface KeyPair {
  /** May go on with the certificates that link it to an authority. */
  readonly cert: string;
  readonly key: string;
  readonly leaf: X509Certificate;
}

/** The certificates in a text that can be read. */
export function certificatesIn(pem = ''): X509Certificate[] {
  const blocks = pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  return blocks.flatMap((block) => {
    try {
      return [new X509Certificate(block)];
    } catch {
      return [];
    }
  });
}

/** Undefined unless the key is that of the first certificate. */
export function keyPairOf(cert = '', key = ''): KeyPair | undefined {
  const [leaf] = certificatesIn(cert);
  try {
    return leaf?.checkPrivateKey(createPrivateKey(key)) ? { cert, key, leaf } : undefined;
  } catch {
    return undefined;
  }
}

export const isSignedBy = ({ cert }: KeyPair, authorities: readonly X509Certificate[]): boolean =>
  certificatesIn(cert).some((link) => authorities.some(({ publicKey }) => link.verify(publicKey)));

export const fromBase64 = (text = ''): string => Buffer.from(text, 'base64').toString();
export const toBase64 = (text: string): string => Buffer.from(text).toString('base64');
