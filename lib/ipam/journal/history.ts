import { sameAddress } from '../../address/address.ts';
import type { Place, ReleasePolicy } from '../../store/allocation.ts';
import type { PoolRef } from '../../store/pool.ts';
import type { Grant } from '../../store/requester.ts';
import type { JournalEvent, JournalSubject, Recipient } from './events.ts';

/** What this node remembers of an attachment's ADDs. While the records are there, they have the truth. */
export interface History {
  readonly subject?: JournalSubject;
  readonly pools: readonly PoolRef[];
  readonly grants: readonly Grant[];
  /** The grants that no DEL has begun to undo. */
  readonly intact: readonly Grant[];
  /** Where an ADD has written, or may yet, without a receipt to show for it. */
  readonly attempts: readonly Grant[];
  /** Whom the last ADD that succeeded answered. */
  readonly recipient?: Recipient;
  readonly policy?: ReleasePolicy;
  /** Some ADD did not succeed, or records were restored, so a write may still land. */
  readonly unsettled: boolean;
  /** Some ADD neither succeeded nor was rolled back, so it may still be running. */
  readonly open: boolean;
}

/** An attachment whose last successful ADD no DEL has followed, with all that its records say. */
export interface LiveSandbox {
  /** That ADD. */
  readonly call: string;
  readonly beganAtMs: number;
  readonly subject: JournalSubject;
  readonly policy: ReleasePolicy;
  readonly addresses: readonly (Place & Pick<Grant, 'details'>)[];
  /** Release 0.1 kept none. */
  readonly recipient?: Recipient;
  /** A restore of its records has begun, now or earlier. */
  readonly restoring: boolean;
}

const grantsIn = (events: readonly JournalEvent[]): Grant[] =>
  events.flatMap((each) => (each.event === 'granted' ? each.grants : []));

const callsWith = (events: readonly JournalEvent[], ...kinds: JournalEvent['event'][]): Set<string> =>
  new Set(events.filter(({ event }) => kinds.includes(event)).map(({ call }) => call));

function sinceLastDel(events: readonly JournalEvent[]): readonly JournalEvent[] {
  const spared = callsWith(events, 'spared');
  return events.slice(events.findLastIndex(({ call, event }) => event === 'del' && !spared.has(call)) + 1);
}

/** Whether that ADD has succeeded, and no DEL has begun since. */
export const isIntact = (events: readonly JournalEvent[], call: string): boolean =>
  callsWith(sinceLastDel(events), 'granted').has(call);

/** Each attempt that was not refused, with the grant that came of it. */
function attemptsIn(events: readonly JournalEvent[]) {
  const open: { call: string; at: Grant; grant?: Grant }[] = [];
  const isAt = (a: Grant, b: Grant): boolean => a.pool === b.pool && sameAddress(a.address, b.address);
  for (const each of events) {
    if (each.event === 'attempt')
      open.push({ call: each.call, at: { pool: each.pool, address: each.address } });
    if (each.event === 'passed') {
      const index = open.findLastIndex(({ call, at }) => call === each.call && isAt(at, each));
      if (index >= 0) open.splice(index, 1);
    }
    if (each.event !== 'granted') continue;
    for (const attempt of open.filter(({ call }) => call === each.call))
      attempt.grant = each.grants.find((grant) => isAt(grant, attempt.at));
  }
  return open;
}

export function summarise(events: readonly JournalEvent[]): History {
  const refused = callsWith(events, 'refused');
  const plans = events.filter((each) => each.event === 'plan').filter(({ call }) => !refused.has(call));
  const someLacks = (ended: ReadonlySet<string>): boolean => plans.some(({ call }) => !ended.has(call));
  const attempts = attemptsIn(events);
  return {
    subject: events.findLast((each) => each.event === 'add')?.subject,
    pools: plans.flatMap(({ pools }) => pools),
    grants: grantsIn(events),
    intact: grantsIn(sinceLastDel(events)),
    attempts: attempts.flatMap(({ at, grant }) => (grant?.receipt ? [] : at)),
    recipient: events.findLast((each) => each.event === 'granted')?.recipient,
    policy: plans.at(-1)?.policy,
    unsettled:
      someLacks(callsWith(events, 'granted')) ||
      attempts.some(({ grant }) => !grant) ||
      events.some(({ event }) => event === 'restoring'),
    open: someLacks(callsWith(events, 'granted', 'undone')),
  };
}

/** No sandbox outlives a boot. */
export function liveSandboxIn(all: readonly JournalEvent[], boot: string): LiveSandbox | undefined {
  const recent = sinceLastDel(all);
  const granted = recent.findLast((each) => each.event === 'granted');
  const events = recent.filter(({ call }) => call === granted?.call);
  const add = events.find((each) => each.event === 'add');
  const plan = events.find((each) => each.event === 'plan');
  const recipient = granted?.recipient ?? events.find((each) => each.event === 'identified')?.recipient;
  if (!granted || !add || !plan || (recipient && recipient.boot !== boot)) return undefined;
  const ceded = events.filter((each) => each.event === 'ceded');
  const addresses = granted.grants.flatMap(({ pool: name, address, details }) => {
    const pool = plan.pools.find((each) => each.name === name);
    return pool && !ceded.some((each) => sameAddress(each.address, address))
      ? [{ pool, address, ...(details && { details }) }]
      : [];
  });
  const restoring = events.some(({ event }) => event === 'restoring');
  const { call, atMs: beganAtMs, subject } = add;
  return addresses.length > 0
    ? { call, beganAtMs, subject, policy: plan.policy, addresses, recipient, restoring }
    : undefined;
}
