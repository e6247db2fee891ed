import type { Address } from '../address/address.ts';
import type { Range } from '../config/network.ts';
import { canHandOut } from '../config/ranges.ts';
import { holdOf } from '../records/hold.ts';
import type { Entry } from '../records/pool.ts';

interface Occupancy {
  readonly entries: ReadonlyMap<bigint, Entry>;
  /** No address below this one can be had. */
  readonly lowest?: bigint;
  /** Addresses without an entry that still cannot be had. They are passed one by one, so they must be few. */
  readonly avoided: (value: bigint) => boolean;
  readonly nowMs: number;
}

const restOf = (entry: Entry) => {
  const hold = holdOf(entry.id);
  return hold?.kind === 'rest' ? hold : undefined;
};

export const isResting = (entry: Entry): boolean => restOf(entry) !== undefined;

function isFree({ entries, lowest = 0n, avoided, nowMs }: Occupancy, value: bigint): boolean {
  const entry = entries.get(value);
  return value >= lowest && (!entry || (restOf(entry)?.untilMs ?? Infinity) <= nowMs) && !avoided(value);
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
export function longestRested(range: Range, { entries, avoided }: Occupancy): bigint | undefined {
  let best: { value: bigint; sinceMs: number } | undefined;
  for (const entry of entries.values()) {
    const sinceMs = restOf(entry)?.sinceMs ?? Infinity;
    const { value } = entry.address;
    if (sinceMs < (best?.sinceMs ?? Infinity) && canHandOut(range, entry.address) && !avoided(value))
      best = { value, sinceMs };
  }
  return best?.value;
}
