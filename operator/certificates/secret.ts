import type { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { V1Secret } from '@kubernetes/client-node';
import type { Api } from '../../lib/kube/api.ts';
import type { BuiltIn, Resource } from '../../lib/kube/resource.ts';
import { certificatesIn, fromBase64, isSignedBy, type KeyPair, keyPairOf, toBase64 } from '../../lib/pem.ts';

const RENEW_AHEAD_MS = 90 * 86_400_000;

const SECRETS: Resource<BuiltIn<V1Secret>> = { apiVersion: 'v1', kind: 'Secret', plural: 'secrets' };

export interface Certificates {
  readonly serving: KeyPair;
  /** Empty when whoever supplies the certificate also sees to the `caBundle`. */
  readonly authorities: readonly X509Certificate[];
}

export interface SecretRef {
  readonly namespace: string;
  readonly name: string;
  /** The name by which the API server calls the webhooks. */
  readonly host: string;
}

const lasts = ({ leaf }: KeyPair): boolean => leaf.validToDate.getTime() - Date.now() > RENEW_AHEAD_MS;

/** The Secret's certificates, made or renewed first if they need it. Of several replicas that try, one wins. */
export async function ensureSecret(api: Api, ref: SecretRef): Promise<Certificates> {
  const { namespace, name, host } = ref;
  for (;;) {
    const secret = await api.get(SECRETS, namespace, name);
    const read = (key: string): string => fromBase64(secret?.data?.[key]);
    const serving = keyPairOf(read('tls.crt'), read('tls.key'));
    const authorities = certificatesIn(read('ca.crt'));
    const found = keyPairOf(read('ca.crt'), read('ca.key'));
    const kept = found && lasts(found) ? found : undefined;
    // Without an authority's key the Secret is someone else's to renew, such as cert-manager's.
    if (serving && !read('ca.key')) return { serving, authorities };
    if (
      serving &&
      kept &&
      lasts(serving) &&
      serving.leaf.checkHost(host) &&
      isSignedBy(serving, [kept.leaf])
    ) {
      return { serving, authorities };
    }

    // Needed once in nine months, and not worth its memory in between.
    const { issueAuthority, issueServing } = await import('./issue.ts');
    const authority = kept ?? (await issueAuthority());
    const issued = await issueServing(authority, host);
    const data = {
      ...secret?.data,
      'ca.crt': toBase64(authority.cert),
      'ca.key': toBase64(authority.key),
      'tls.crt': toBase64(issued.cert),
      'tls.key': toBase64(issued.key),
    };
    const write = await (secret
      ? api.update(SECRETS, { ...secret, data })
      : api.create(SECRETS, { metadata: { namespace, name }, data }));
    if (write.kind === 'stored') return { serving: issued, authorities: certificatesIn(authority.cert) };
    await api.clock.sleep(100);
  }
}

/** The certificates in a folder that has a Secret's files, if it has them. */
export async function readCertificateDir(dir: string): Promise<Certificates | undefined> {
  const read = (name: string) => readFile(join(dir, name), 'utf8').catch(() => '');
  const serving = keyPairOf(await read('tls.crt'), await read('tls.key'));
  return serving && { serving, authorities: certificatesIn(await read('ca.crt')) };
}
