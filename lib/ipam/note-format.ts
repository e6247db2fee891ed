import { type Address, formatAddress, parseAddress } from '../address/address.ts';
import { formatCidr, parseCidr } from '../address/cidr.ts';
import type { PodIdentity } from '../cni/call.ts';
import { type Holder, type PoolRef, poolRef } from '../records/pool.ts';
import { isObject, tryJson } from '../unknown.ts';

/** Which attachment a note is for, and where its records are. */
export interface NoteSubject {
  readonly containerId: string;
  readonly ifName: string;
  readonly network: string;
  readonly node: string;
  readonly kubeconfig: string;
}

/** What becomes of an address when its sandbox goes. */
export interface Afterlife {
  readonly sticky: boolean;
  readonly reuseDelayMs: number;
}

export interface Grant {
  readonly pool: string;
  readonly address: Address;
}

/** Who an ADD answered: what the records say, and how to tell that the sandbox is still there. */
export interface Recipient {
  /** The kernel's boot ID. */
  readonly boot: string;
  readonly holder: Holder;
  /** Undefined for a container that is no pod. */
  readonly pod?: PodIdentity;
}

/** One line of a note. `call` ties together the lines of one CNI call. */
export type NoteEvent = { readonly call: string } & (
  | { readonly event: 'add'; readonly atMs: number; readonly subject: NoteSubject }
  | { readonly event: 'plan'; readonly pools: readonly PoolRef[]; readonly afterlife: Afterlife }
  | { readonly event: 'granted'; readonly grants: readonly Grant[]; readonly recipient?: Recipient }
  /** `refused`: the ADD failed before it wrote anything. */
  | { readonly event: 'moves' | 'undone' | 'refused' | 'spared' }
  // These three are added later, under the `call` of the ADD that they concern.
  | { readonly event: 'identified'; readonly recipient?: Recipient }
  | { readonly event: 'restoring' }
  /** The address has gone to another sandbox of this node, or was released by force. */
  | { readonly event: 'ceded'; readonly address: Address }
  | { readonly event: 'del'; readonly atMs: number }
);

export function formatEvent(event: NoteEvent): string {
  if (event.event === 'plan') {
    return JSON.stringify({
      ...event,
      pools: event.pools.map((pool) => ({ ...pool, subnet: formatCidr(pool.subnet) })),
    });
  }
  if (event.event === 'granted') {
    const grants = event.grants.map(({ pool, address }) => ({ pool, address: formatAddress(address) }));
    return JSON.stringify({ ...event, grants });
  }
  if (event.event === 'ceded') return JSON.stringify({ ...event, address: formatAddress(event.address) });
  return JSON.stringify(event);
}

/** Lines that are torn, or of a kind that a later version added, are passed over. */
export const parseEvents = (note: string | undefined): NoteEvent[] =>
  (note ?? '').split('\n').flatMap((line) => (line && parseEvent(tryJson(line))) || []);

/** `parseEvents` for a note that is read again and again. It parses only the lines that are new. */
export function growingNoteParser(): (note: string | undefined) => readonly NoteEvent[] {
  let seen = '';
  let events: readonly NoteEvent[] = [];
  return (note = '') => {
    if (note === seen) return events;
    const grown = note.startsWith(seen) && note[seen.length] === '\n';
    events = grown ? [...events, ...parseEvents(note.slice(seen.length))] : parseEvents(note);
    seen = note;
    return events;
  };
}

const text = (value: unknown): string => (typeof value === 'string' ? value : '');
const object = (value: unknown) => (isObject(value) ? value : {});
const objects = (value: unknown) => (Array.isArray(value) ? value.filter(isObject) : []);

function parseEvent(line: unknown): NoteEvent | undefined {
  if (!isObject(line) || typeof line.call !== 'string') return undefined;
  const { call, event } = line;
  const atMs = typeof line.atMs === 'number' ? line.atMs : 0;
  switch (event) {
    case 'add':
      return { call, event, atMs, subject: parseSubject(object(line.subject)) };
    case 'plan': {
      const { sticky, reuseDelayMs } = object(line.afterlife);
      const afterlife = {
        sticky: sticky === true,
        reuseDelayMs: typeof reuseDelayMs === 'number' ? reuseDelayMs : 0,
      };
      return { call, event, pools: objects(line.pools).flatMap(parsePool), afterlife };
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

const parseSubject = (subject: Record<string, unknown>): NoteSubject => ({
  containerId: text(subject.containerId),
  ifName: text(subject.ifName),
  network: text(subject.network),
  node: text(subject.node),
  kubeconfig: text(subject.kubeconfig),
});

function parseRecipient({ recipient }: Record<string, unknown>): Recipient | undefined {
  if (!isObject(recipient)) return undefined;
  const { id, podref, ifname } = object(recipient.holder);
  const { namespace, name, uid } = object(recipient.pod);
  return {
    boot: text(recipient.boot),
    holder: { id: text(id), podref: text(podref), ifname: text(ifname) || undefined },
    pod: name ? { namespace: text(namespace), name: text(name), uid: text(uid) || undefined } : undefined,
  };
}

function parsePool(pool: Record<string, unknown>): PoolRef[] {
  const subnet = parseCidr(text(pool.subnet));
  const parts = { networkName: text(pool.networkName), node: text(pool.node) || undefined };
  return subnet ? [poolRef({ ...parts, subnet, reservations: pool.reservations !== false })] : [];
}

function parseGrant(grant: Record<string, unknown>): Grant[] {
  const address = parseAddress(text(grant.address));
  return address ? [{ pool: text(grant.pool), address }] : [];
}
