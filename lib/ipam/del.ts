import type { Attachment } from '../cni/call.ts';
import { inParallel } from '../concurrency.ts';
import type { Network } from '../config/network.ts';
import { isApiError } from '../kube/api-error.ts';
import { ifReadable } from '../kube/tables.ts';
import { inStatefulSet } from '../records/pod.ts';
import type { Place } from '../store/allocation.ts';
import { type PoolRef, POOLS_AT_ONCE } from '../store/pool.ts';
import type { JournalState, Release } from '../store/store.ts';
import type { Context } from './context.ts';
import type { History } from './journal/history.ts';
import type { JournalOperation } from './journal/operation.ts';
import { poolsFor } from './node-ranges.ts';
import { glimpsePod } from './pods.ts';

export interface DelOptions {
  /** Records of the attachment that its journal and config may not lead to. */
  readonly also?: readonly Place[];
  readonly confirm?: Release['confirm'];
}

/**
 * Frees what an attachment holds. `network` is undefined when the config is unusable, and then the journal must do.
 * Returns where a create for it may still land.
 */
export async function del(
  context: Context,
  network: Network | undefined,
  attachment: Attachment,
  options: DelOptions = {},
): Promise<Place[]> {
  const { store, journal } = context;
  const { containerId, ifName } = attachment;
  const operation = journal.beginDel(attachment);
  const history = operation.before;
  const grants = [
    ...history.grants,
    ...history.attempts,
    ...(options.also ?? []).map(({ pool, address }) => ({ pool: pool.name, address })),
  ];
  const policy = {
    sticky: history.policy?.sticky || (await becameSticky(context, network, attachment)),
    // An AddressPool's delay is in each record.
    reuseDelayMs: network?.pools.length ? 0 : ((network ?? history.policy)?.reuseDelayMs ?? 0),
  };
  const answers = new Set<boolean>();
  const { confirm: ask } = options;
  const confirm: Release['confirm'] =
    ask && ((each) => ask(each).then((frees) => (answers.add(frees), frees)));
  const known = journalState(context, operation, attachment);
  const hasEnded = (other: string): boolean => {
    const its = { containerId: other, ifName };
    return operation.kept && journal.wasRetired(its) && !journal.recall(its).subject;
  };
  const whose = { kind: 'attachment', containerId, ifName, journal: known, hasEnded } as const;
  const releaseFrom = (pool: PoolRef) => {
    const addresses = grants.filter((grant) => grant.pool === pool.name).map(({ address }) => address);
    const receipts = new Map(
      history.intact.flatMap(({ pool: name, address, receipt }) =>
        name === pool.name && receipt ? [[address.value, receipt] as const] : [],
      ),
    );
    return store.release({ pool, target: { ...whose, addresses, receipts }, policy, confirm, operation });
  };

  try {
    const pools = [
      ...(await candidatePools(context, network, history)),
      ...(options.also ?? []).map(({ pool }) => pool),
    ];
    await inParallel(
      [...Map.groupBy(pools, ({ name }) => name).values()].flatMap(widest),
      POOLS_AT_ONCE,
      releaseFrom,
    );
  } catch (error) {
    // Where the CRDs are missing nothing is stored, unless the journal knows better.
    if (!isApiError(error, 'no-such-kind') || history.grants.length > 0) throw error;
  }
  if (!answers.has(false)) journal.retire(operation, attachment);
  else if (!answers.has(true)) operation.spare();
  return history.attempts.flatMap(({ pool: name, address }) => {
    const pool = history.pools.find((each) => each.name === name);
    return pool ? { pool, address } : [];
  });
}

/** Frees what has landed since a DEL, unless the attachment has had another ADD. */
export async function delAgain(
  context: Context,
  attachment: Attachment,
  also: readonly Place[],
): Promise<void> {
  if (!context.journal.recall(attachment).subject) await del(context, undefined, attachment, { also });
}

function journalState(
  { journal }: Context,
  { before, kept }: JournalOperation,
  attachment: Attachment,
): JournalState {
  if (before.unsettled) return 'unsettled';
  if (before.pools.length > 0) return 'complete';
  if (!kept) return 'unkept';
  return before.subject || journal.wasRetired(attachment) ? 'empty' : 'missing';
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
  context: Context,
  network: Network | undefined,
  history: History,
): Promise<PoolRef[]> {
  if (!network || (history.grants.length > 0 && !history.unsettled)) return [...history.pools];
  const reading = poolsFor(context, network);
  // An ADD that may not read the AddressPools has stored nothing, and its pod must be able to end.
  const configured = network.pools.length > 0 ? ((await ifReadable(reading)) ?? []) : await reading;
  // Nothing says how the address was stored, and the config may have changed since: look for every kind of record.
  return [
    ...history.pools,
    ...configured.map((pool) => ({ ...pool, reservations: pool.reservations || history.pools.length === 0 })),
  ];
}

const widest = (same: readonly PoolRef[]): PoolRef[] => {
  const reserved = same.filter(({ reservations }) => reservations);
  // Only where every ADD had the address layout can a receipt stand for all that was stored.
  const pool = reserved.find(({ layout }) => !layout) ?? reserved[0] ?? same[0];
  return pool ? [pool] : [];
};
