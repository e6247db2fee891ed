import { spanOf, usableSpan } from '../address/cidr.ts';
import { includes, sizeOf, type Span, subtract } from '../address/spans.ts';
import { isResting } from '../allocation/choose.ts';
import { narrowToSlice } from '../allocation/slice.ts';
import type { Network } from '../config/network.ts';
import type { Pool, PoolRef } from '../records/pool.ts';
import { rangesIn } from './pool-identity.ts';

export interface Capacity {
  readonly total: bigint;
  /** A resting address counts, since a full pool hands it out. */
  readonly free: bigint;
}

/** What the pool's networks can hand out, after bounds and exclusions. With no network known, all usable addresses. */
export function offeredBy(ref: PoolRef, networks: readonly Network[]): Span[] {
  const offered = networks
    .flatMap((network) => rangesIn(network, ref))
    .map((range) => (ref.node === undefined ? range : narrowToSlice(range, ref.subnet)))
    .map(
      ({ allowed, picks }): readonly Span[] =>
        picks?.map((value) => ({ first: value, last: value })) ?? allowed,
    );
  const whole = spanOf(ref.subnet);
  return offered.length > 0 ? subtract(whole, subtract(whole, offered.flat())) : [usableSpan(ref.subnet)];
}

export function capacityOf({ entries }: Pool, ref: PoolRef, networks: readonly Network[]): Capacity {
  const spans = offeredBy(ref, networks);
  const total = sizeOf(spans);
  const used = entries.values().filter((entry) => !isResting(entry) && includes(spans, entry.address.value));
  return { total, free: used.reduce((left) => left - 1n, total) };
}
