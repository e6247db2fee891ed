// Which of a node's sandboxes may have lost their records. This runs all the time on every node, so it reads little.
import { formatAddress } from '../../lib/address/address.ts';
import type { LiveSandbox } from '../../lib/ipam/note-summary.ts';
import { readReservations } from '../../lib/ipam/reservations.ts';
import { isRecordOf } from '../../lib/ipam/restore.ts';
import type { Store } from '../../lib/ipam/store.ts';
import { reservationNames } from '../../lib/records/names.ts';
import type { Holder } from '../../lib/records/pool.ts';

/** One address of a live sandbox. */
export type HeldAddress = LiveSandbox['addresses'][number] & { readonly sandbox: LiveSandbox };

export const keyOf = ({ sandbox, address }: Omit<HeldAddress, 'pool'>): string =>
  `${sandbox.call} ${formatAddress(address)}`;

const isFor = (record: Holder | undefined, { sandbox: { recipient } }: HeldAddress): boolean =>
  record !== undefined && recipient !== undefined && isRecordOf(record, recipient.holder);

/** Those whose reservation the watch does not show. */
export const withoutReservation = (held: readonly HeldAddress[], watched: ReadonlyMap<string, Holder>) =>
  held.filter(
    (each) =>
      each.pool.reservations &&
      !reservationNames(each.pool.networkName, each.address).some((name) => isFor(watched.get(name), each)),
  );

/** Those whose pool has no entry for them. Each pool is read once. */
export async function withoutEntry(store: Store, held: readonly HeldAddress[]): Promise<HeldAddress[]> {
  const lacking: HeldAddress[] = [];
  for (const same of Map.groupBy(held, ({ pool }) => pool.name).values()) {
    const stored = same[0] && (await store.readPool(same[0].pool));
    lacking.push(...same.filter((each) => !isFor(stored?.entries.get(each.address.value), each)));
  }
  return lacking;
}

/** The address whose reservation was written last. A restore of etcd that loses any of them loses this one. */
export const newest = (held: readonly HeldAddress[]): HeldAddress | undefined =>
  held
    .filter(({ pool, sandbox }) => pool.reservations && sandbox.recipient)
    .sort((a, b) => a.sandbox.beganAtMs - b.sandbox.beganAtMs)
    .at(-1);

export async function isReserved(store: Store, held: HeldAddress): Promise<boolean> {
  const found = await readReservations(store, held.pool.networkName, held.address);
  return found.some((each) => isFor(each, held));
}
