import type { Address } from '../../lib/address/address.ts';
import { whyNotAddressLayout } from '../../lib/config/layout.ts';
import type { Layout } from '../../lib/config/network.ts';
import { networksOfPool } from '../../lib/inventory/networks.ts';
import type { Records } from '../../lib/inventory/snapshot.ts';
import { listPools, type Pool } from '../../lib/store/listing.ts';
import { addressesToMigrate, bytesAsIPPool } from '../../lib/store/migration-plan.ts';
import { POOL_ANNOTATIONS, POOL_LIMIT_BYTES } from '../../lib/store/pool.ts';
import { counted } from '../../lib/words.ts';

export interface PoolPlan {
  readonly pool: Pool;
  readonly addresses: readonly Address[];
  /** Why they cannot move. */
  readonly obstacle?: string;
}

export const planMigration = (records: Records, to: Layout): PoolPlan[] =>
  listPools(records).map((pool) => {
    const addresses = addressesToMigrate(pool, records, to);
    const obstacle =
      to === 'address' ? whyNeedsEntries(pool, records) : (whyStaysSole(pool) ?? whyTooLarge(pool));
    return { pool, addresses, obstacle: addresses.length > 0 ? obstacle : undefined };
  });

function whyNeedsEntries({ ref, unreserved, terminating }: Pool, records: Records): string | undefined {
  if (ref.node !== undefined) return `it is the slice of node ${ref.node}`;
  if (terminating) return 'its IPPool is being deleted';
  const [defined] = networksOfPool(records, ref).flatMap((network) => {
    const reason = whyNotAddressLayout(network);
    return reason ? `in network ${network.name}, ${reason}` : [];
  });
  const remedy = `if none does any more, remove the IPPool's annotation ${POOL_ANNOTATIONS.unreserved}`;
  return (
    defined ??
    (unreserved ? `a network with "enable_overlapping_ranges": false has used it (${remedy})` : undefined)
  );
}

function whyStaysSole({ allocations }: Pool): string | undefined {
  const name = allocations.values().find(({ details }) => details?.addressPool)?.details?.addressPool;
  return (
    name && `AddressPool ${name} has given some of its addresses, and those exist only in the address layout`
  );
}

function whyTooLarge(pool: Pool): string | undefined {
  const bytes = bytesAsIPPool(pool);
  if (bytes <= POOL_LIMIT_BYTES) return undefined;
  const fit = Math.floor((pool.allocations.size * POOL_LIMIT_BYTES) / bytes);
  return `its ${counted(pool.allocations.size, 'address')} would not fit in one IPPool, which holds about ${fit} of them`;
}
