import { formatAddress } from '../../../lib/address/address.ts';
import type { AddressPoolUsage } from '../../../lib/inventory/address-pool-usage.ts';
import { NEARLY_FULL, shareTaken } from '../../../lib/inventory/pool-usage.ts';
import type { Condition } from '../../../lib/kube/resource.ts';
import { describeRange, type NamedPool, type ReadPool } from '../../../lib/pools/pool.ts';
import type { AddressPool } from '../../../lib/records/address-pool.ts';
import { withCondition } from '../../../lib/records/conditions.ts';
import { describeOwner } from '../../../lib/store/owner-ref.ts';
import { counted, some } from '../../../lib/words.ts';
import type { EventText } from '../../runtime/events.ts';

export type Status = NonNullable<AddressPool['status']>;

type Wanted = Pick<Condition, 'type' | 'status' | 'reason' | 'message'>;

/** `whereaboutsctl pools NAME` shows them all. */
const MOST_LISTED = 100;

/** An IPv6 range has more addresses than JSON's readers can count. */
const asNumber = (count: bigint): number => Math.min(Number(count), Number.MAX_SAFE_INTEGER);

const yes = (type: string, reason: string, message: string): Wanted => ({
  type,
  status: 'True',
  reason,
  message,
});
const no = (type: string, reason: string, message = ''): Wanted => ({
  type,
  status: 'False',
  reason,
  message,
});

/** While nothing changes it is deeply equal to the stored one. */
export function statusOf(
  pool: NamedPool,
  usage: AddressPoolUsage,
  overlappers: readonly string[],
  old: Status | undefined,
  nowMs: number,
): Status {
  const { total, free, allocations, held, namespaces, outside } = usage;
  const room = `${free} of ${counted(total, 'address')} free`;
  const draining = drainingOf(pool, usage);
  const conditions = [
    pool.draining
      ? no('Ready', draining.reason, 'It gives no new address')
      : free === 0n
        ? no('Ready', 'Exhausted', room)
        : yes('Ready', 'Available', 'It can give addresses'),
    shareTaken(usage) >= NEARLY_FULL ? yes('NearlyFull', 'NearlyFull', room) : no('NearlyFull', 'HasRoom'),
    free === 0n ? yes('Exhausted', 'Exhausted', room) : no('Exhausted', 'HasRoom'),
    overlappers.length > 0
      ? yes('Overlapping', 'Overlapping', `Some of its addresses can also be given by ${some(overlappers)}`)
      : no('Overlapping', 'NoOverlap'),
    draining,
  ];
  return {
    observedGeneration: pool.generation,
    ranges: some(pool.ranges.map(describeRange), 4),
    total: asNumber(total),
    used: allocations.length,
    held,
    free: asNumber(free),
    namespaces: namespaces.slice(0, MOST_LISTED),
    outside: outside.slice(0, MOST_LISTED).map(({ allocation: { address, owner }, reason }) => ({
      address: formatAddress(address),
      owner: owner.ref,
      reason,
    })),
    conditions: merged(conditions, pool, old, nowMs),
  };
}

export function invalidStatus(pool: ReadPool, old: Status | undefined, nowMs: number): Status {
  const problem = 'problem' in pool ? pool.problem : '';
  return {
    observedGeneration: pool.generation,
    conditions: merged([no('Ready', 'InvalidSpec', problem)], pool, old, nowMs),
  };
}

const merged = (
  wanted: readonly Wanted[],
  { generation }: ReadPool,
  old: Status | undefined,
  nowMs: number,
): Condition[] =>
  wanted.flatMap((each) =>
    withCondition(old?.conditions, { ...each, observedGeneration: generation }, nowMs).filter(
      ({ type }) => type === each.type,
    ),
  );

function drainingOf({ draining, deleting }: NamedPool, { own }: AddressPoolUsage): Wanted {
  if (!draining) return no('Draining', 'NotDraining');
  const held = own
    .filter(({ state }) => state !== 'attached')
    .map(({ address, owner, state }) => `${formatAddress(address)} (${state}, ${describeOwner(owner.ref)})`);
  const parts = [
    own.length > held.length && `pods have ${counted(own.length - held.length, 'address')}`,
    held.length > 0 && `it holds ${some(held, 10)}`,
  ].filter(Boolean);
  const message =
    parts.length === 0
      ? 'It is empty'
      : `${deleting ? 'It stays because' : 'It is not empty:'} ${parts.join(', and ')}`;
  return yes('Draining', deleting ? 'Deleting' : 'Draining', message);
}

const OWN_CONDITIONS = ['Ready', 'NearlyFull', 'Exhausted', 'Overlapping', 'Draining'];

/** With what the integrations have written. */
export const keepingOthers = (status: Status, old: Status | undefined): Status => ({
  ...status,
  external: old?.external,
  conditions: [
    ...(status.conditions ?? []),
    ...(old?.conditions ?? []).filter(({ type }) => !OWN_CONDITIONS.includes(type)),
  ],
});

/** One for each condition that has become worth knowing. */
export function eventsFor(status: Status, old: Status | undefined): EventText[] {
  const isNew = ({ type, reason }: Condition) =>
    old?.conditions?.find((each) => each.type === type)?.reason !== reason;
  return (status.conditions ?? [])
    .filter(({ type, status: is, reason }) => (type === 'Ready' ? reason === 'InvalidSpec' : is === 'True'))
    .filter(isNew)
    .map(({ type, reason, message }) => ({
      type: type === 'Draining' ? 'Normal' : 'Warning',
      reason,
      message,
    }));
}
