import type { V1Secret } from '@kubernetes/client-node';
import type { BuiltIn, Resource } from '../../../lib/kube/resource.ts';
import type { OperatorContext } from '../../runtime/context.ts';
import { Refusal } from './refusal.ts';

const SECRETS: Resource<BuiltIn<V1Secret>> = { apiVersion: 'v1', kind: 'Secret', plural: 'secrets' };
const LONGEST_KEPT_MS = 10_000;

export type SecretData = Readonly<Record<string, string | undefined>>;

/**
 * Gives what `open` makes of a Secret in the operator's namespace, and makes it again when that has changed. The Secret
 * is polled, so that the operator needs no permission but `get` on this one name.
 */
export function fromSecret<T>(
  { api, flags }: OperatorContext,
  name: string,
  open: (data: SecretData, title: string) => T | Promise<T>,
): () => Promise<T> {
  const title = `Secret ${flags.namespace}/${name}`;
  let opened: { content: string; value: T } | undefined;
  let reading: { atMs: number; value: Promise<T> } | undefined;

  async function read(): Promise<T> {
    const secret = await api.get(SECRETS, flags.namespace, name);
    if (!secret) throw new Refusal('NoCredentials', `There is no ${title}: create it`);
    const content = JSON.stringify(secret.data);
    if (opened && opened.content === content) return opened.value;
    const texts = Object.entries(secret.data ?? {}).map(
      ([key, value]) => [key, Buffer.from(value, 'base64').toString()] as const,
    );
    opened = { content, value: await open(Object.fromEntries(texts), title) };
    return opened.value;
  }

  return () => {
    const nowMs = api.clock.now();
    if (!reading || nowMs - reading.atMs >= Math.min(flags.reconcileIntervalMs, LONGEST_KEPT_MS))
      reading = { atMs: nowMs, value: read() };
    return reading.value;
  };
}
