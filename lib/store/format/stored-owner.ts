import type { Cooldown } from '../../allocation/choose.ts';
import { isObject } from '../../unknown.ts';
import { readableRef } from '../owner-ref.ts';
import { type Balancer, type Claim, type Owner, sandboxOwner } from '../owner.ts';

/** An owner as entries and reservations spell it. */
export interface StoredOwner {
  readonly id: string;
  readonly podref: string;
  readonly ifname?: string;
}

export const sameStoredOwner = (a: StoredOwner, b: StoredOwner): boolean =>
  a.id === b.id && a.podref === b.podref && a.ifname === b.ifname;

export function storedOwnerIn(value: unknown): StoredOwner | undefined {
  if (!isObject(value) || typeof value.id !== 'string') return undefined;
  const podref = typeof value.podref === 'string' ? value.podref : '';
  return { id: value.id, podref, ifname: (typeof value.ifname === 'string' && value.ifname) || undefined };
}

export function readOwner({ id, podref: ref, ifname: ifName }: StoredOwner): Owner {
  if (!isHold(id)) return sandboxOwner(id, ref, ifName);
  const [hold, named] = [holdOf(id), readableRef(ref)];
  if (hold?.kind === 'rest') return { ...hold, kind: 'nobody', ref, ifName };
  if (hold?.kind === 'sticky' && named?.kind === 'pod')
    return { ...hold, kind: 'stateful-pod', ref, ifName, pod: named };
  if (hold?.kind === 'claim' && named?.kind === 'ipamclaim') return { ...hold, ref, ifName, claim: named };
  if (hold?.kind === 'service' && named?.kind === 'service') return { ...hold, ref, ifName, service: named };
  return { kind: 'unknown', ref, ifName, opaque: id };
}

export const storeOwner = (owner: Owner): StoredOwner => ({
  id: idOf(owner),
  podref: owner.ref,
  ifname: owner.ifName,
});

function idOf(owner: Owner): string {
  if (owner.kind === 'sandbox') return owner.containerId;
  if (owner.kind === 'unknown') return owner.opaque;
  if (owner.kind === 'stateful-pod') return holdId({ ...owner, kind: 'sticky' });
  return holdId(owner.kind === 'nobody' ? { ...owner, kind: 'rest' } : owner);
}

/** Why an address is kept without a sandbox. It is written as the `id`, which survives every CRD and the Go plugins. */
type Hold =
  | { readonly kind: 'sticky'; readonly containerId: string }
  | Pick<Claim, 'kind' | 'network' | 'retain' | 'containerId'>
  | Pick<Balancer, 'kind' | 'keeper' | 'retain' | 'containerId'>
  | ({ readonly kind: 'rest' } & Cooldown);

export function holdId(hold: Hold): string {
  switch (hold.kind) {
    case 'sticky':
      return `hold:sticky:${hold.containerId}`;
    case 'claim':
      return `hold:${hold.retain ? 'retain' : 'claim'}:${hold.network}:${hold.containerId}`;
    case 'service':
      return `hold:${hold.retain ? 'service-retain' : 'service'}:${hold.keeper}:${hold.containerId}`;
    case 'rest':
      return `hold:rest:${Math.round(hold.sinceMs)}:${Math.round(hold.untilMs)}`;
  }
}

/** True also for kinds of hold that this version does not know. */
export const isHold = (id: string): boolean => id.startsWith('hold:');

export function holdOf(id: string): Hold | undefined {
  if (!isHold(id)) return undefined;
  const [, kind, first = '', second = ''] = id.split(':');
  if (kind === 'sticky') return { kind, containerId: first };
  if (kind === 'claim' || kind === 'retain') {
    return { kind: 'claim', network: first, retain: kind === 'retain', containerId: second };
  }
  if (kind === 'service' || kind === 'service-retain')
    return { kind: 'service', keeper: first, retain: kind !== 'service', containerId: second };
  const timed = kind === 'rest' && /^\d+$/.test(first) && /^\d+$/.test(second);
  return timed ? { kind, sinceMs: Number(first), untilMs: Number(second) } : undefined;
}
