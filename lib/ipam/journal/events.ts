import { type Address, formatAddress, parseAddress } from '../../address/address.ts';
import { formatCidr, parseCidr } from '../../address/cidr.ts';
import type { PodIdentity } from '../../cni/call.ts';
import type { ReleasePolicy } from '../../store/allocation.ts';
import { type Owner, ownerFromJson, ownerToJson } from '../../store/owner.ts';
import { type PoolRef, poolRef } from '../../store/pool.ts';
import type { Grant } from '../../store/requester.ts';
import { isObject, tryJson } from '../../unknown.ts';

/** Which attachment a journal is for, and where its records are. */
export interface JournalSubject {
  readonly containerId: string;
  readonly ifName: string;
  readonly network: string;
  readonly node: string;
  readonly kubeconfig: string;
}

/** Who an ADD answered: what the records say, and how to tell that the sandbox is still there. */
export interface Recipient {
  /** The kernel's boot ID. */
  readonly boot: string;
  readonly owner: Owner;
  /** Undefined for a container that is no pod. */
  readonly pod?: PodIdentity;
}

/** One line of a journal. `call` ties together the lines of one CNI call. */
export type JournalEvent = { readonly call: string } & (
  | { readonly event: 'add'; readonly atMs: number; readonly subject: JournalSubject }
  | { readonly event: 'plan'; readonly pools: readonly PoolRef[]; readonly policy: ReleasePolicy }
  | { readonly event: 'granted'; readonly grants: readonly Grant[]; readonly recipient?: Recipient }
  /** A write to this address's record is about to be sent, or was refused. */
  | { readonly event: 'attempt' | 'passed'; readonly pool: string; readonly address: Address }
  /** `refused`: the ADD failed before it wrote anything. */
  | { readonly event: 'moves' | 'undone' | 'refused' | 'spared' }
  // These three are added later, under the `call` of the ADD that they concern.
  | { readonly event: 'identified'; readonly recipient?: Recipient }
  | { readonly event: 'restoring' }
  /** The address has gone to another sandbox of this node, or was released by force. */
  | { readonly event: 'ceded'; readonly address: Address }
  | { readonly event: 'del'; readonly atMs: number }
);

export function formatEvent(event: JournalEvent): string {
  if ('address' in event) return JSON.stringify({ ...event, address: formatAddress(event.address) });
  if (event.event === 'plan') {
    const pools = event.pools.map((pool) => ({ ...pool, subnet: formatCidr(pool.subnet) }));
    return JSON.stringify({ call: event.call, event: event.event, pools, afterlife: event.policy });
  }
  if (event.event !== 'granted' && event.event !== 'identified') return JSON.stringify(event);
  return JSON.stringify({
    ...event,
    grants:
      'grants' in event
        ? event.grants.map((each) => ({ ...each, address: formatAddress(each.address) }))
        : undefined,
    recipient: event.recipient && { ...event.recipient, owner: ownerToJson(event.recipient.owner) },
  });
}

/** Lines that are torn, or of a kind that a later version added, are passed over. */
export const parseEvents = (journal: string | undefined): JournalEvent[] =>
  (journal ?? '').split('\n').flatMap((line) => (line && parseEvent(tryJson(line))) || []);

/** `parseEvents` for a journal that is read again and again. It parses only the lines that are new. */
export function growingJournalParser(): (journal: string | undefined) => readonly JournalEvent[] {
  let seen = '';
  let events: readonly JournalEvent[] = [];
  return (journal = '') => {
    if (journal === seen) return events;
    const grown = journal.startsWith(seen) && journal[seen.length] === '\n';
    events = grown ? [...events, ...parseEvents(journal.slice(seen.length))] : parseEvents(journal);
    seen = journal;
    return events;
  };
}

const text = (value: unknown): string => (typeof value === 'string' ? value : '');
const object = (value: unknown) => (isObject(value) ? value : {});
const objects = (value: unknown) => (Array.isArray(value) ? value.filter(isObject) : []);

function parseEvent(line: unknown): JournalEvent | undefined {
  if (!isObject(line) || typeof line.call !== 'string') return undefined;
  const { call, event } = line;
  const atMs = typeof line.atMs === 'number' ? line.atMs : 0;
  switch (event) {
    case 'add':
      return { call, event, atMs, subject: parseSubject(object(line.subject)) };
    case 'plan': {
      const { sticky, reuseDelayMs } = object(line.afterlife);
      const policy = {
        sticky: sticky === true,
        reuseDelayMs: typeof reuseDelayMs === 'number' ? reuseDelayMs : 0,
      };
      return { call, event, pools: objects(line.pools).flatMap(parsePool), policy };
    }
    case 'granted':
      return {
        call,
        event,
        grants: objects(line.grants).flatMap(parseGrant),
        recipient: parseRecipient(line),
      };
    case 'identified':
      return { call, event, recipient: parseRecipient(line) };
    case 'ceded': {
      const address = parseAddress(text(line.address));
      return address && { call, event, address };
    }
    case 'attempt':
    case 'passed':
      return parseGrant(line).map(({ pool, address }) => ({ call, event, pool, address }))[0];
    case 'refused':
    case 'restoring':
    case 'moves':
    case 'undone':
    case 'spared':
      return { call, event };
    case 'del':
      return { call, event, atMs };
    default:
      return undefined;
  }
}

const parseSubject = (subject: Record<string, unknown>): JournalSubject => ({
  containerId: text(subject.containerId),
  ifName: text(subject.ifName),
  network: text(subject.network),
  node: text(subject.node),
  kubeconfig: text(subject.kubeconfig),
});

function parseRecipient({ recipient }: Record<string, unknown>): Recipient | undefined {
  const { boot, owner: stored, pod } = object(recipient);
  const { namespace, name, uid } = object(pod);
  const owner = ownerFromJson(stored);
  return (
    owner && {
      boot: text(boot),
      owner,
      pod: name ? { namespace: text(namespace), name: text(name), uid: text(uid) || undefined } : undefined,
    }
  );
}

function parsePool(pool: Record<string, unknown>): PoolRef[] {
  const subnet = parseCidr(text(pool.subnet));
  const parts = {
    networkName: text(pool.networkName),
    node: text(pool.node) || undefined,
    ...(pool.layout === 'address' && ({ layout: 'address' } as const)),
  };
  return subnet ? [poolRef({ ...parts, subnet, reservations: pool.reservations !== false })] : [];
}

function parseGrant(grant: Record<string, unknown>): Grant[] {
  const address = parseAddress(text(grant.address));
  const { uid, version } = object(grant.receipt);
  const receipt = uid && version ? { receipt: { uid: text(uid), version: text(version) } } : undefined;
  const { addressPool, sticky, reuseDelayMs } = object(grant.details);
  const details = typeof addressPool === 'string' && {
    details: {
      addressPool,
      sticky: typeof sticky === 'boolean' ? sticky : undefined,
      reuseDelayMs: typeof reuseDelayMs === 'number' ? reuseDelayMs : 0,
    },
  };
  return address ? [{ pool: text(grant.pool), address, ...receipt, ...details }] : [];
}
