import { type Address, sameAddress } from '../address/address.ts';
import type { Attachment } from '../cni/call.ts';
import type { Network } from '../config/network.ts';
import { isApiError } from '../kube/api-error.ts';
import { inStatefulSet } from '../records/pod.ts';
import type { PoolRef } from '../records/pool.ts';
import type { Context } from './addition.ts';
import type { Note } from './note-summary.ts';
import { glimpsePod } from './pods.ts';
import { type Holding, release } from './release.ts';
import { POOLS_AT_ONCE, settleEach } from './settle.ts';
import { poolsFor } from './sources.ts';

export interface Lead {
  readonly pool: PoolRef;
  readonly address: Address;
}

export interface DelOptions {
  /** Records of the attachment that its note and config may not lead to. */
  readonly also?: readonly Lead[];
  /** An address for which this is false stays. */
  readonly approve?: (holding: Holding) => Promise<boolean>;
}

/** Frees what an attachment holds. `network` is undefined when the config is unusable, and then the note must do. */
export async function del(
  context: Context,
  network: Network | undefined,
  attachment: Attachment,
  options: DelOptions = {},
): Promise<void> {
  const { store, notes } = context;
  const { containerId, ifName } = attachment;
  const ticket = notes.beginDel(attachment);
  const note = ticket.before;
  const grants = [
    ...note.grants,
    ...(options.also ?? []).map(({ pool, address }) => ({ pool: pool.name, address })),
  ];
  const afterlife = {
    sticky: note.afterlife?.sticky || (await becameSticky(context, network, attachment)),
    reuseDelayMs: (network ?? note.afterlife)?.reuseDelayMs ?? 0,
  };
  const verdicts = new Set<'free' | 'keep'>();
  const approve = async (holding: Holding): Promise<boolean> => {
    if (!isOnInterface(holding, ifName, note)) return false;
    const frees = !options.approve || (await options.approve(holding));
    verdicts.add(frees ? 'free' : 'keep');
    return frees;
  };
  const releaseFrom = (pool: PoolRef) =>
    release(store, {
      pool,
      matches: ({ id, ifname = ifName }) => id === containerId && ifname === ifName,
      expected: grants.filter((grant) => grant.pool === pool.name).map(({ address }) => address),
      approve,
      // GC acts without the runtime's word on this sandbox, so a reservation that is its only record stays.
      strays: ({ id, ifname }) => !options.approve && id === containerId && ifname === ifName,
      afterlife,
      fence: note.unsettled,
      guard: () => ticket.check(),
    });

  try {
    const pools = [
      ...(await candidatePools(context, network, note)),
      ...(options.also ?? []).map(({ pool }) => pool),
    ];
    await settleEach(
      [...Map.groupBy(pools, ({ name }) => name).values()].flatMap(widest),
      POOLS_AT_ONCE,
      releaseFrom,
    );
  } catch (error) {
    // Where the CRDs are missing nothing is stored, unless the note knows better.
    if (!isApiError(error, 'no-such-kind') || note.grants.length > 0) throw error;
  }
  if (!verdicts.has('keep')) notes.retire(ticket, attachment);
  else if (!verdicts.has('free')) ticket.spare();
}

/**
 * For a sandbox that was added before its network became sticky. When the pod is gone, its name is all there is to go
 * by: the operator ends a hold that no StatefulSet wants.
 */
async function becameSticky({ store }: Context, network: Network | undefined, { pod }: Attachment) {
  if (!network?.sticky || !pod || !/-\d+$/.test(pod.name)) return false;
  const found = await glimpsePod(store.api, pod);
  return !found || inStatefulSet(found);
}

async function candidatePools(
  { store, node }: Context,
  network: Network | undefined,
  note: Note,
): Promise<PoolRef[]> {
  if (!network || (note.grants.length > 0 && !note.unsettled)) return [...note.pools];
  const configured = await poolsFor(store, network, node);
  // Nothing says how the entry was made, and the config may have changed since: look for a reservation anyway.
  return [
    ...note.pools,
    ...configured.map((pool) => ({ ...pool, reservations: pool.reservations || note.pools.length === 0 })),
  ];
}

const widest = (same: readonly PoolRef[]): PoolRef[] => {
  const pool = same.find(({ reservations }) => reservations) ?? same[0];
  return pool ? [pool] : [];
};

/** An entry without `ifname` matches on its ID, unless something shows that it is the sandbox's other interface. */
function isOnInterface({ entry, reservations: [reservation] }: Holding, ifName: string, note: Note): boolean {
  const recorded = entry.ifname ?? reservation?.ifname;
  if (recorded !== undefined) return recorded === ifName;
  return (
    note.unsettled ||
    note.pools.length === 0 ||
    note.grants.some(({ address }) => sameAddress(address, entry.address))
  );
}
