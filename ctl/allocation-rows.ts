import { type Address, formatAddress, sameAddress } from '../lib/address/address.ts';
import type { Finding } from '../lib/cleanup/finding.ts';
import type { Verdict } from '../lib/cleanup/verdict.ts';
import { addressKey } from '../lib/inventory/allocation-index.ts';
import { type PodFacts, usesClaim } from '../lib/inventory/facts.ts';
import { type ReportedAddress, reportedAddresses } from '../lib/inventory/reported-addresses.ts';
import type { Metadata } from '../lib/kube/resource.ts';
import { keyOf } from '../lib/records/names.ts';
import type { AddressRecord, Allocation, Details } from '../lib/store/allocation.ts';
import { describeOwner } from '../lib/store/owner-ref.ts';
import type { Owner } from '../lib/store/owner.ts';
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
export interface AllocationRow {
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
  readonly addressPool?: string;
  readonly reservation?: string;
  readonly containerId?: string;
  readonly since?: string;
  readonly until?: string;
  readonly problem?: string;
}

const timeText = (ms: number | undefined): string | undefined =>
  ms === undefined ? undefined : (new Date(ms).toJSON() as string | null)?.replace(/\.\d+Z$/, 'Z');

/** Describes records in the words of the audit, which it does not second-guess. */
export class AllocationRows {
  readonly #inventory: Inventory;
  readonly #findings: ReadonlyMap<string, readonly Finding[]>;
  readonly #claimants: readonly PodFacts[];

  constructor(inventory: Inventory) {
    this.#inventory = inventory;
    this.#findings = Map.groupBy(inventory.findings, ({ address }) => (address ? addressKey(address) : ''));
    this.#claimants = [...inventory.snapshot.pods.values()].filter(({ claims }) => claims);
  }

  /** Undefined for an address whose cooldown is over. */
  ofAllocation(allocation: Allocation): AllocationRow | undefined {
    const { pool, address, owner, details, objects } = allocation;
    const verdict = this.#inventory.verdicts.get(allocation);
    if (owner.kind === 'nobody' && verdict?.kind === 'free') return undefined;
    const pod = this.#podOf(owner);
    const about = this.#about(address).filter(
      (each) =>
        ('allocation' in each && each.allocation === allocation) ||
        (each.kind === 'duplicate' && each.poolNames.includes(pool.name)),
    );
    const reported = pod && reportedAddresses(pod).find((each) => sameAddress(each.address, address));
    return {
      address: formatAddress(address),
      state: faultOf(verdict, about) ?? shownState(allocation, pod),
      owner: owner.ref,
      pod: pod && keyOf(pod),
      interface: owner.ifName ?? reported?.ifName,
      ...recorded(details, objects[0]),
      node: pod?.node ?? details?.node ?? pool.node,
      network: reported?.network ?? details?.network,
      pool: pool.name,
      containerId: owner.kind === 'sandbox' ? owner.containerId : undefined,
      ...(owner.kind === 'nobody' && { since: timeText(owner.sinceMs), until: timeText(owner.untilMs) }),
      problem: about[0]?.message,
    };
  }

  ofRemnant(remnant: AddressRecord, address = remnant.address): AllocationRow {
    const { owner, details, metadata, poolName } = remnant;
    const pod = this.#podOf(owner);
    return {
      address: address && formatAddress(address),
      state: 'reservation-only',
      owner: owner.ref,
      pod: pod && keyOf(pod),
      interface: owner.ifName,
      ...recorded(details, metadata),
      pool: poolName,
    };
  }

  /** For a pod's word that no allocation bears out. */
  ofReport({ address, pod, podref, ifName, network }: ReportedAddress): AllocationRow {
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

  #podOf(owner: Owner): PodFacts | undefined {
    return owner.kind === 'claim'
      ? this.#claimants.find((pod) => usesClaim(pod, owner.claim))
      : this.#inventory.snapshot.pods.get(owner.ref);
  }
}

const recorded = ({ node, network, addressPool, writtenAtMs }: Details = {}, object?: Metadata) => ({
  node,
  network,
  addressPool,
  reservation: object?.name,
  since: timeText(writtenAtMs) ?? object?.creationTimestamp,
});

function faultOf(verdict: Verdict | undefined, findings: readonly Finding[]): State | undefined {
  if (verdict?.kind === 'free') return verdict.doubt === undefined ? 'leaked' : 'suspect';
  if (findings.some(({ kind }) => kind === 'duplicate')) return 'duplicate';
  return verdict?.kind === 'unreadable' ? 'unknown' : undefined;
}

function shownState({ state, owner }: Allocation, pod: PodFacts | undefined): State {
  if (state === 'cooling') return 'resting';
  if (state !== 'attached' && !(owner.kind === 'claim' && pod)) return state;
  return pod?.terminating ? 'terminating' : pod?.phase === 'pending' ? 'starting' : 'in-use';
}
