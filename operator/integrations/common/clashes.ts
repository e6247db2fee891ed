import { formatAddress } from '../../../lib/address/address.ts';
import { includes, union } from '../../../lib/address/spans.ts';
import type { Exclusion } from '../../../lib/config/bounds.ts';
import { type MirrorName, MIRRORS } from '../../../lib/records/integrations.ts';
import type { Allocation } from '../../../lib/store/allocation.ts';
import { describeOwner } from '../../../lib/store/owner-ref.ts';
import { some } from '../../../lib/words.ts';
import type { Finding } from './services.ts';

/** The allocations whose addresses someone else has too. */
export function clashesOf(allocations: readonly Allocation[], holders: readonly Exclusion[]): Allocation[] {
  const spansOf = (family: number) => union(holders.filter((each) => each.family === family));
  const taken = { 4: spansOf(4), 6: spansOf(6) };
  return allocations.filter(({ address }) => includes(taken[address.family], address.value));
}

export function clashFinding(system: MirrorName, clashes: readonly Allocation[]): Finding {
  if (clashes.length === 0) return { status: 'False', reason: 'NoClash', message: '' };
  const titles = clashes.map(
    ({ address, owner }) => `${formatAddress(address)} (${describeOwner(owner.ref)})`,
  );
  const message = `Someone else has ${some(titles, 10)} in ${MIRRORS[system]}. Nothing is taken from either: move one of the two`;
  return { status: 'True', reason: 'AddressClash', message };
}
