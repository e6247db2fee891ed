// Who else has a saved address by now.
import { sameAddress } from '../../lib/address/address.ts';
import { formatCidr, overlaps, sameSubnet } from '../../lib/address/cidr.ts';
import type { Assignment } from '../../lib/allocation/slice-plan.ts';
import { addressKey } from '../../lib/inventory/allocation-index.ts';
import { networksNamed, networksOfPool, networksOfWitness } from '../../lib/inventory/networks.ts';
import { isPod, type Testimony } from '../../lib/inventory/reported-addresses.ts';
import { isUsable, reservedAt } from '../../lib/pools/pool.ts';
import { MIRRORS } from '../../lib/records/integrations.ts';
import { keyOf } from '../../lib/records/names.ts';
import type { Allocation } from '../../lib/store/allocation.ts';
import { recordsAt } from '../../lib/store/backup.ts';
import { coolingRef, describeOwner } from '../../lib/store/owner-ref.ts';
import type { Owner } from '../../lib/store/owner.ts';
import { isSameHolder } from './owners.ts';
import type { Scene } from './scene.ts';
import { maySlice } from './slices.ts';
import { conflict, type Objection, obsolete } from './step.ts';

const describe = ({ ref, ifName }: Owner): string => describeOwner(ref, ifName);

/** Whether its network is known to do without reservations, and so to overlap other pools on purpose. */
export function isUnreserved(
  { pool, exclusive }: Allocation,
  { snapshot, pools, savedPools }: Scene,
): boolean {
  if (exclusive) return false;
  if ([pools, savedPools].some((each) => each.get(pool.name)?.unreserved)) return true;
  return networksOfPool(snapshot, pool).some(({ reservations }) => !reservations);
}

/** Whether two allocations of one address cannot both stand. */
export function collide(a: Allocation, b: Allocation, scene: Scene): boolean {
  if (a.pool.name === b.pool.name) return true;
  if (a.pool.networkName !== b.pool.networkName) return false;
  if (a.exclusive && b.exclusive) return true;
  // Release 0.1 and the Go plugins do not mark such a pool, so it shows only in having shared the address before.
  const sharedBefore = [a, b].every(
    (each) => savedAs(each.owner.ref, each, scene)?.pool.name === each.pool.name,
  );
  return !(isUnreserved(a, scene) || isUnreserved(b, scene) || sharedBefore);
}

const savedAs = (ref: string, { address }: Pick<Allocation, 'address'>, { savedByOwner }: Scene) =>
  savedByOwner.get(ref)?.find((each) => sameAddress(each.address, address));

/** `others` are the allocations that it collides with. */
export function rivalsObjection(
  allocation: Allocation,
  others: readonly Allocation[],
  scene: Scene,
): Objection | undefined {
  const { owner, details } = allocation;
  const reason =
    takenBy(allocation, others, scene) ?? poolFault(allocation, scene) ?? withheld(allocation, scene);
  if (owner.kind === 'nobody')
    return reason !== undefined || others.length > 0 ? obsolete('it has been used since') : undefined;
  if (reason !== undefined) return conflict(reason);
  const gaveItBack = others.some(
    ({ owner: its }) =>
      its.kind === 'nobody' &&
      its.ref === coolingRef(owner.ref) &&
      its.sinceMs >= (details?.writtenAtMs ?? 0),
  );
  return gaveItBack ? obsolete('its owner has given it back') : undefined;
}

function takenBy(allocation: Allocation, others: readonly Allocation[], scene: Scene): string | undefined {
  const { owner, address, exclusive } = allocation;
  const { snapshot, unrecorded } = scene;
  const other = others.find(({ state }) => state !== 'cooling');
  if (other) return `${describe(other.owner)} has it in pool ${other.pool.name}`;
  const record = (exclusive ? recordsAt(snapshot, snapshot.namespace, allocation) : []).find(
    (each) => each.owner.kind !== 'nobody' && !isSameHolder(each.owner, owner),
  );
  if (record) return `reservation ${record.metadata.name} keeps it for ${describe(record.owner)}`;
  const stranger = unrecorded.get(addressKey(address))?.find((each) => isStranger(each, allocation, scene));
  return stranger && `${describeOwner(stranger.podref)} says that it has it`;
}

function isStranger(testimony: Testimony, { owner, pool }: Allocation, scene: Scene): boolean {
  const { witness, podref, network } = testimony;
  // One that the backup accounts for is weighed as an allocation.
  if (podref === owner.ref || savedAs(podref, testimony, scene)) return false;
  const networks = isPod(witness)
    ? networksNamed(scene.snapshot, witness, network)
    : networksOfWitness(scene.snapshot, testimony);
  if (!networks || (networks.length === 0 && !isPod(witness))) return true;
  return networks.some(({ networkName }) => networkName === pool.networkName);
}

function poolFault({ pool, address, layout }: Allocation, { snapshot, pools }: Scene): string | undefined {
  const now = pools.get(pool.name);
  if (now?.blocked.has(address.value)) return `pool ${pool.name} has a malformed entry for it`;
  if (layout === 'address')
    return now?.unreserved
      ? `a network without reservations uses pool ${pool.name}, and would not see it`
      : undefined;
  const stored = snapshot.pools.get(keyOf({ namespace: snapshot.namespace, name: pool.name }));
  if (stored && !(now && stored.content && sameSubnet(now.ref.subnet, pool.subnet)))
    return `pool ${pool.name} has another range than ${formatCidr(pool.subnet)}`;
  return now?.terminating ? `pool ${pool.name} is being deleted` : undefined;
}

/** What keeps an address from being given. A pod that has it all the same is safer with a reservation than without. */
function withheld(allocation: Allocation, scene: Scene): string | undefined {
  const { pool, address, owner, exclusive } = allocation;
  if (exclusive && (owner.kind === 'sandbox' || scene.isReported(allocation))) return undefined;
  for (const named of scene.snapshot.addressPools?.values() ?? []) {
    const reserved = isUsable(named) && named.networkName === pool.networkName && reservedAt(named, address);
    if (reserved)
      return reserved.source
        ? `someone else has it in ${MIRRORS[reserved.source]}`
        : `AddressPool ${named.name} reserves it`;
  }
  const isOwn = ({ node, slice }: Assignment) => node === pool.node && sameSubnet(slice, pool.subnet);
  if (pool.node === undefined) return undefined;
  const listed = scene.slices.filter(({ list }) => maySlice(list, pool.networkName));
  const taken = listed.some(isOwn)
    ? undefined
    : listed.find(({ node, slice }) => node !== pool.node && overlaps(slice, pool.subnet));
  return taken && `node ${taken.node} has the slice ${formatCidr(taken.slice)}`;
}
