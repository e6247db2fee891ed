import type { Address } from '../address/address.ts';
import { isShared } from '../allocation/additional.ts';
import { Groups } from '../compact.ts';
import type { Named } from '../records/names.ts';
import type { AddressRecord, Allocation } from '../store/allocation.ts';
import { allocationsIn, listPools, listRemnants, listUnreadable, type Pool } from '../store/listing.ts';
import { networksNamed } from './networks.ts';
import {
  type ReportedAddress,
  reportedAddresses,
  type Testimony,
  testimonyOf,
} from './reported-addresses.ts';
import type { Snapshot } from './snapshot.ts';

export const addressKey = ({ family, value }: Address): string => `${family}:${value.toString(16)}`;

/** Who has what: all allocations, beside what pods report and claims list. */
export interface AllocationIndex {
  readonly pools: readonly Pool[];
  /** Pools whose range cannot be read. */
  readonly unreadable: readonly Named[];
  /** By `addressKey`. */
  readonly byAddress: Groups<Allocation>;
  /** By the owner's `ref`. */
  readonly byOwner: Groups<Allocation>;
  readonly remnants: readonly AddressRecord[];
  /** What pods report without an allocation of their own for it. Mostly addresses of other IPAM plugins. */
  readonly unexplained: readonly ReportedAddress[];
  /** What claims list without an allocation of their own for it. */
  readonly unrecordedClaims: readonly Testimony[];
}

/** `foreign: false` leaves out of `unexplained` what no record or defined network has to do with: most pods' own addresses. */
export function indexAllocations(snapshot: Snapshot, { foreign = true } = {}): AllocationIndex {
  const pools = listPools(snapshot);
  const all = pools.flatMap(allocationsIn);
  const byOwner = new Groups(all, ({ owner }) => owner.ref);
  const byAddress = new Groups(all, ({ address }) => addressKey(address));
  const remnants = listRemnants(snapshot, pools);
  const isExplained = ({ podref, address }: ReportedAddress | Testimony): boolean =>
    byOwner.get(podref)?.some((each) => each.address.value === address.value) ?? false;
  // A Go plugin's remnant does not say its address.
  const mayBeOurs = ({ pod, network, address }: ReportedAddress): boolean =>
    remnants.length > 0 ||
    byAddress.has(addressKey(address)) ||
    !!networksNamed(snapshot, pod, network)?.length;
  return {
    pools,
    unreadable: listUnreadable(snapshot),
    byOwner,
    byAddress,
    remnants,
    unexplained: [
      ...Iterator.from(snapshot.pods.values())
        .flatMap(reportedAddresses)
        .filter(
          (each) => !isExplained(each) && (foreign || mayBeOurs(each)) && !needsNoRecord(each, snapshot),
        ),
    ],
    unrecordedClaims: [...(snapshot.claims?.values() ?? [])]
      .flatMap(testimonyOf)
      .filter((each) => !isExplained(each)),
  };
}

/** A shared address has no owner, and a container's is not recorded under its pod's name. */
const needsNoRecord = ({ pod, network, address }: ReportedAddress, snapshot: Snapshot): boolean =>
  networksNamed(snapshot, pod, network)?.some(
    (each) => each.owner === 'container' || isShared(each, address),
  ) ?? false;
