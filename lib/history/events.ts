// Who had an address, from when to when. A pod's next sandbox, a hold between two, or a move to the other layout changes
// nothing here.
import { formatAddress } from '../address/address.ts';
import type { AddressRecord, Allocation } from '../store/allocation.ts';

/** The keys are those of the operator's log lines, and so are a promise. */
export interface Occupant {
  readonly address: string;
  readonly networkName: string;
  /** The `podref`. */
  readonly owner: string;
  readonly interface?: string;
  readonly podUid?: string;
  readonly node?: string;
  readonly network?: string;
  readonly pool?: string;
  readonly addressPool?: string;
  /** Of its records. */
  readonly namespace: string;
}

export interface HistoryEvent extends Occupant {
  readonly event: 'allocated' | 'released';
  readonly at: string;
  /** It was found afterwards. An allocation's time is then its record's, and a release came before its time. */
  readonly late?: true;
}

/** One of the two may be missing: `allocated` when it is older than the history, and `released` while it lasts. */
export interface Tenure {
  readonly occupant: Occupant;
  readonly allocated?: HistoryEvent;
  readonly released?: HistoryEvent;
}

export const occupantKey = ({
  namespace,
  networkName,
  address,
  owner,
  interface: ifName = '',
}: Occupant): string => `${namespace} ${networkName} ${address} ${owner} ${ifName}`;

/** A record that has no UID does not tell two pods of one name apart. */
export const isSameOccupant = (a: Occupant, b: Occupant): boolean =>
  occupantKey(a) === occupantKey(b) && (!a.podUid || !b.podUid || a.podUid === b.podUid);

/** Undefined when it is nobody's yet, or any more, and for a Go plugin's record, which does not say its address. */
export function occupantOfRecord(record: AddressRecord): Occupant | undefined {
  const { address, owner, details, provisional, networkName = '', poolName: pool, metadata } = record;
  if (!address || provisional || owner.kind === 'nobody') return undefined;
  const { podUid, node, network, addressPool } = details;
  return {
    address: formatAddress(address),
    networkName,
    owner: owner.ref,
    interface: owner.ifName,
    podUid,
    node,
    network,
    pool,
    addressPool,
    namespace: metadata.namespace ?? '',
  };
}

export const occupantOf = ({ namespace, pool, address, owner, details }: Allocation): Occupant | undefined =>
  occupantOfRecord({
    metadata: { name: '', namespace },
    address,
    owner,
    details: details ?? {},
    networkName: pool.networkName,
    poolName: pool.name,
  });

/** In the order of their beginnings. */
export function tenuresOf(events: readonly HistoryEvent[]): Tenure[] {
  const tenures = new Set<Tenure>();
  const open = new Map<string, Tenure>();
  for (const event of events) {
    const key = occupantKey(event);
    const earlier = open.get(key);
    // An allocation that was carried forward is written after the events that followed it.
    if (event.event === 'allocated' && earlier?.allocated && earlier.allocated.at > event.at) continue;
    if (earlier) tenures.delete(earlier);
    const tenure =
      event.event === 'allocated'
        ? { occupant: event, allocated: event }
        : { occupant: event, allocated: earlier?.allocated, released: event };
    tenures.add(tenure);
    if (event.event === 'allocated') open.set(key, tenure);
    else open.delete(key);
  }
  return [...tenures].sort((a, b) => (a.allocated?.at ?? '').localeCompare(b.allocated?.at ?? ''));
}
