// Which address is next in the IPPool layout: the lowest free one. `blocks.ts` has the order of the address layout.
import type { Address } from '../address/address.ts';
import type { Range } from '../config/network.ts';
import { canHandOut } from '../config/ranges.ts';

/** The time in which a freed address is handed out only as a last resort. */
export interface Cooldown {
  readonly sinceMs: number;
  readonly untilMs: number;
}

export interface Occupancy {
  readonly entries: ReadonlyMap<bigint, { readonly address: Address; readonly cooldown?: Cooldown }>;
  /** No address below this one can be had. */
  readonly lowest?: bigint;
  /** Addresses without an entry that still cannot be had. They are passed one by one, so they must be few. */
  readonly avoided: (value: bigint) => boolean;
  readonly nowMs: number;
}

const isAvoided = ({ lowest = 0n, avoided }: Occupancy, value: bigint): boolean =>
  value < lowest || avoided(value);

function isFree(occupancy: Occupancy, value: bigint): boolean {
  const entry = occupancy.entries.get(value);
  return (!entry || (entry.cooldown?.untilMs ?? Infinity) <= occupancy.nowMs) && !isAvoided(occupancy, value);
}

/** The preferred address if it is free, else the first free pick or the lowest free address. */
export function firstFree(range: Range, occupancy: Occupancy, preferred?: Address): bigint | undefined {
  if (preferred && canHandOut(range, preferred) && isFree(occupancy, preferred.value)) return preferred.value;
  if (range.picks) return range.picks.find((value) => isFree(occupancy, value));
  // Each step passes one taken address, so the search is as long as the pool, however wide the range.
  const { lowest = 0n } = occupancy;
  for (const { first, last } of range.allowed) {
    for (let value = first > lowest ? first : lowest; value <= last; value++)
      if (isFree(occupancy, value)) return value;
  }
  return undefined;
}

/** The last resort of a full range. */
export function longestCooled(range: Range, occupancy: Occupancy): bigint | undefined {
  // With thousands of both, a search of the picks for each entry would take a second.
  const [picks, bounds] = [range.picks && new Set(range.picks), { ...range, picks: undefined }];
  let best: { value: bigint; sinceMs: number } | undefined;
  for (const entry of occupancy.entries.values()) {
    const sinceMs = entry.cooldown?.sinceMs ?? Infinity;
    const { value } = entry.address;
    if (sinceMs >= (best?.sinceMs ?? Infinity) || picks?.has(value) === false) continue;
    if (canHandOut(bounds, entry.address) && !isAvoided(occupancy, value)) best = { value, sinceMs };
  }
  return best?.value;
}
