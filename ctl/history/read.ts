import { formatAddress } from '../../lib/address/address.ts';
import { type HistoryEvent, type Tenure, tenuresOf } from '../../lib/history/events.ts';
import { periodsOf, readHistory } from '../../lib/history/stored.ts';
import type { Period } from '../../lib/records/address-history.ts';
import { keyOf } from '../../lib/records/names.ts';
import { claimRef, serviceRef } from '../../lib/store/owner.ts';
import type { Subject } from '../arguments.ts';
import type { Session } from '../session.ts';

export type TenureRow = ReturnType<typeof rowOf>;

export interface SubjectHistory {
  readonly tenures: readonly TenureRow[];
  readonly observed: readonly Period[];
  /** From when on a time without a tenure had no owner. */
  readonly completeSince?: string;
  readonly lostFrom: readonly string[];
}

export const NO_HISTORY = 'The operator keeps it, unless its --history-size is 0: see "doctor"';

export const nameOfSubject = (subject: Subject): string =>
  'address' in subject ? formatAddress(subject.address) : keyOf(subject.pod);

/** `from` is absent for one that is older than the history, and `until` for one that lasts. */
function rowOf({ occupant, allocated, released }: Tenure) {
  return {
    address: occupant.address,
    owner: occupant.owner,
    interface: occupant.interface,
    podUid: occupant.podUid,
    node: occupant.node,
    network: occupant.network,
    networkName: occupant.networkName,
    pool: occupant.pool,
    addressPool: occupant.addressPool,
    namespace: occupant.namespace,
    from: allocated?.at,
    fromObserved: allocated && !allocated.late,
    until: released?.at,
    untilObserved: released && !released.late,
  };
}

export async function historyOf({ api, namespace }: Session, subject: Subject): Promise<SubjectHistory> {
  const name = nameOfSubject(subject);
  const isAbout = ({ address, owner }: HistoryEvent): boolean =>
    'address' in subject
      ? address === name
      : [name, claimRef(subject.pod), serviceRef(subject.pod)].includes(owner);
  const events: HistoryEvent[] = [];
  const stored = await readHistory(api, namespace, (event) => {
    if (isAbout(event)) events.push(event);
  });
  // Each namespace is an address space of its own, and the records need not be in the operator's.
  const own = events.filter((event) => event.namespace === namespace);
  return {
    tenures: tenuresOf(own.length > 0 ? own : events).map(rowOf),
    observed: periodsOf(stored),
    completeSince: stored.completeSince,
    lostFrom: stored.lostFrom,
  };
}
