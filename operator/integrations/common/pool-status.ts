import { isDeepStrictEqual } from 'node:util';
import type { Api } from '../../../lib/kube/api.ts';
import { ADDRESS_POOLS, type AddressPool, EXTERNAL_REVISION } from '../../../lib/records/address-pool.ts';
import { digestOf } from '../../../lib/records/names.ts';

type Status = NonNullable<AddressPool['status']>;

const MOST_TRIES = 5;

const revisionFor = ({ external = [] }: Status = {}): string | undefined =>
  external.length > 0
    ? digestOf(external.map(({ source, address }) => `${source} ${address}`).join())
    : undefined;

/**
 * Changes a pool's status, which other controllers write too, and then tells the agents if what others hold has changed.
 * `known` is the cached pool and its revision, which decide only that nothing needs writing.
 */
export async function changePoolStatus(
  api: Api,
  known: Pick<AddressPool, 'metadata' | 'status'> & { readonly revision?: string },
  change: (status: Status) => Status,
): Promise<void> {
  const changed = (status: Status = {}): Status | undefined => {
    const wanted = JSON.parse(JSON.stringify(change(status))) as Status;
    return isDeepStrictEqual(wanted, status) ? undefined : wanted;
  };
  if (!changed(known.status) && known.revision === revisionFor(known.status)) return;
  for (let tries = 0; tries < MOST_TRIES; tries++) {
    let pool = await api.get(ADDRESS_POOLS, undefined, known.metadata.name);
    if (!pool || pool.metadata.uid !== known.metadata.uid) return;
    const status = changed(pool.status);
    if (status) {
      const written = await api.update(ADDRESS_POOLS, { ...pool, status }, 'status');
      if (written.kind === 'conflict') continue;
      pool = written.object;
    }
    const revision = revisionFor(pool.status);
    if (pool.metadata.annotations?.[EXTERNAL_REVISION] === revision) return;
    const metadata = { annotations: { [EXTERNAL_REVISION]: revision ?? null } };
    if ((await api.patch(ADDRESS_POOLS, pool.metadata, { metadata })).kind === 'stored') return;
  }
  throw new Error(`cannot write the status of AddressPool ${known.metadata.name}: it keeps changing`);
}
