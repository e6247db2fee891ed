import { type Address, formatAddress, sameAddress } from '../lib/address/address.ts';
import { keyOf, type PodFacts } from '../lib/cleanup/facts.ts';
import type { Finding } from '../lib/cleanup/finding.ts';
import { addressKey, type Placed } from '../lib/cleanup/ledger.ts';
import { type Sighting, sightingsOf } from '../lib/cleanup/sightings.ts';
import { usesClaim, type Verdict } from '../lib/cleanup/verdict.ts';
import { holdOf, isHold } from '../lib/records/hold.ts';
import { describeOwner, ownerOf } from '../lib/records/owner.ts';
import type { Entry } from '../lib/records/pool.ts';
import type { Reservation } from '../lib/records/reservation.ts';
import type { Inventory } from './inventory.ts';
import type { Tone } from './output/page.ts';

export const STATES = {
  'in-use': 'good',
  starting: 'good',
  terminating: 'good',
  sticky: 'strong',
  claimed: 'strong',
  retained: 'strong',
  resting: 'strong',
  unknown: 'warning',
  suspect: 'warning',
  leaked: 'warning',
  'reservation-only': 'warning',
  unrecorded: 'bad',
  duplicate: 'bad',
  foreign: 'faint',
} as const satisfies Record<string, Tone>;
type State = keyof typeof STATES;

/** One owner's hold on one address, as it is printed. */
export interface Tenancy {
  /** Unknown for a Go plugin's reservation without an entry, whose name cannot be read back. */
  readonly address?: string;
  readonly state: State;
  /** The `podref`. */
  readonly owner: string;
  /** The pod that has it now, which differs from the owner for a claim. */
  readonly pod?: string;
  readonly interface?: string;
  readonly node?: string;
  readonly network?: string;
  readonly pool?: string;
  readonly reservation?: string;
  readonly containerId?: string;
  readonly since?: string;
  readonly until?: string;
  readonly problem?: string;
}

const timeText = (ms: number | undefined): string | undefined =>
  ms === undefined ? undefined : (new Date(ms).toJSON() as string | null)?.replace(/\.\d+Z$/, 'Z');

/** Describes records in the words of the audit, which it does not second-guess. */
export class Tenancies {
  readonly #inventory: Inventory;
  readonly #findings: ReadonlyMap<string, readonly Finding[]>;
  readonly #claimants: readonly PodFacts[];

  constructor(inventory: Inventory) {
    this.#inventory = inventory;
    this.#findings = Map.groupBy(inventory.findings, ({ address }) => (address ? addressKey(address) : ''));
    this.#claimants = [...inventory.snapshot.pods.values()].filter(({ claims }) => claims);
  }

  /** Undefined for an address whose rest is over. */
  ofEntry({ pool, holding }: Placed): Tenancy | undefined {
    const { entry, verdict, reservations } = holding;
    const hold = holdOf(entry.id);
    if (hold?.kind === 'rest' && verdict.kind === 'free') return undefined;
    const pod = this.#podOf(entry.podref);
    const about = this.#about(entry.address).filter(
      (each) =>
        ('entry' in each && each.entry === entry) ||
        (each.kind === 'duplicate' && each.poolNames.includes(pool.name)),
    );
    const recorded = this.#recorded(reservations[0]);
    const sighting = pod && sightingsOf(pod).find(({ address }) => sameAddress(address, entry.address));
    return {
      address: formatAddress(entry.address),
      state: faultOf(verdict, about) ?? stateOf(entry, pod),
      owner: entry.podref,
      pod: pod && keyOf(pod),
      interface: entry.ifname ?? sighting?.ifName,
      ...recorded,
      node: pod?.node ?? recorded.node ?? pool.node,
      network: sighting?.network ?? recorded.network,
      pool: pool.name,
      containerId: isHold(entry.id) ? undefined : entry.id,
      ...(hold?.kind === 'rest' && { since: timeText(hold.sinceMs), until: timeText(hold.untilMs) }),
      problem: about[0]?.message,
    };
  }

  /** For a reservation that is no entry's. */
  ofReservation(reservation: Reservation, address = reservation.address): Tenancy {
    const pod = this.#podOf(reservation.podref);
    return {
      address: address && formatAddress(address),
      state: 'reservation-only',
      owner: reservation.podref,
      pod: pod && keyOf(pod),
      interface: reservation.ifname,
      ...this.#recorded(reservation),
      pool: reservation.pool,
    };
  }

  /** For a pod's word that no entry bears out. */
  ofSighting({ address, pod, podref, ifName, network }: Sighting): Tenancy {
    const about = this.#about(address);
    const finding =
      about.find((each) => each.kind === 'missing-entry' && each.podref === podref) ??
      about.find(
        (each) =>
          each.kind === 'duplicate' &&
          each.owners.includes(describeOwner(podref, podref === keyOf(pod) ? ifName : undefined)),
      );
    return {
      address: formatAddress(address),
      state: !finding ? 'foreign' : finding.kind === 'duplicate' ? 'duplicate' : 'unrecorded',
      owner: podref,
      pod: keyOf(pod),
      interface: ifName,
      node: pod.node,
      network,
      pool: finding?.poolName,
      problem: finding?.message,
    };
  }

  #about(address: Address): readonly Finding[] {
    return this.#findings.get(addressKey(address)) ?? [];
  }

  #podOf(podref: string): PodFacts | undefined {
    const owner = ownerOf(podref);
    return owner?.kind === 'ipamclaim'
      ? this.#claimants.find((pod) => usesClaim(pod, owner))
      : this.#inventory.snapshot.pods.get(podref);
  }

  #recorded(reservation: Reservation | undefined) {
    const { node, network, writtenAtMs, object } = reservation ?? {};
    const since = timeText(writtenAtMs) ?? object?.metadata.creationTimestamp;
    return { node, network, reservation: object?.metadata.name, since };
  }
}

function faultOf(verdict: Verdict, findings: readonly Finding[]): State | undefined {
  if (verdict.kind === 'free') return verdict.doubt === undefined ? 'leaked' : 'suspect';
  if (findings.some(({ kind }) => kind === 'duplicate')) return 'duplicate';
  return verdict.kind === 'unreadable' ? 'unknown' : undefined;
}

function stateOf({ id }: Entry, pod: PodFacts | undefined): State {
  const hold = holdOf(id);
  if (hold?.kind === 'rest') return 'resting';
  if (hold?.kind === 'sticky') return 'sticky';
  if (hold?.kind === 'claim' && !pod) return hold.retain ? 'retained' : 'claimed';
  if (!hold && isHold(id)) return 'unknown';
  return pod?.terminating ? 'terminating' : pod?.phase === 'pending' ? 'starting' : 'in-use';
}
