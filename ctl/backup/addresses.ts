// The plan for a backup's addresses and their IPPools. No I/O.
import { formatAddress } from '../../lib/address/address.ts';
import { addressKey } from '../../lib/inventory/allocation-index.ts';
import { networksOfPool } from '../../lib/inventory/networks.ts';
import type { IPPool } from '../../lib/records/kinds.ts';
import { keyOf } from '../../lib/records/names.ts';
import { type Allocation, type Details, stateOf } from '../../lib/store/allocation.ts';
import { recreatePool, reinstate } from '../../lib/store/backup.ts';
import { allocationsIn, type Pool } from '../../lib/store/listing.ts';
import { ownerKey, sameOwner } from '../../lib/store/owner.ts';
import { broughtUpToDate, isSameHolder, ownersObjection } from './owners.ts';
import { collide, isUnreserved, rivalsObjection } from './rivals.ts';
import type { Scene } from './scene.ts';
import { conflict, type Decision, obsolete, type Step, stepFor, type Write } from './step.ts';

/** `written` has the keys of the steps that this run has tried. */
export function planAddresses(scene: Scene, written: ReadonlySet<string>): Step[] {
  const wanted = [...scene.savedPools.values()].flatMap((pool) => {
    const reserves = usesReservations(pool, scene);
    return allocationsIn(pool).map((saved) => ({
      key: `address ${pool.name} ${addressKey(saved.address)} ${ownerKey(saved.owner)}`,
      saved,
      allocation: broughtUpToDate(
        { ...saved, exclusive: saved.exclusive || (reserves && !isUnreserved(saved, scene)) },
        scene,
      ),
    }));
  });
  // Where the backup itself has two owners for an address, the likelier one comes first.
  const rank = ({ saved }: { saved: Allocation }): number =>
    4 * Number(saved.state === 'cooling') + 2 * Number(!scene.isReported(saved)) + Number(!saved.exclusive);
  const planned = new Map<string, readonly Allocation[]>();
  return wanted
    .sort((a, b) => rank(a) - rank(b))
    .map(({ key, allocation }) => {
      const { address, pool, owner } = allocation;
      const at = addressKey(address);
      const there = planned.get(at) ?? scene.index.byAddress.get(at) ?? [];
      const decision = decide(allocation, there, scene, written.has(key));
      if (decision.result === 'missing') planned.set(at, [...there, allocation]);
      return {
        key,
        kind: 'address',
        name: formatAddress(address),
        pool: pool.name,
        owner: owner.ref,
        ...decision,
      };
    });
}

/** An entry may have been saved just before its reservation was made. Its network, or else its neighbours, tell. */
function usesReservations(pool: Pool, { snapshot }: Scene): boolean {
  const networks = networksOfPool(snapshot, pool.ref);
  return networks.length > 0
    ? networks.every(({ reservations }) => reservations)
    : allocationsIn(pool).some(({ exclusive }) => exclusive);
}

function decide(
  allocation: Allocation,
  there: readonly Allocation[],
  scene: Scene,
  wasWritten: boolean,
): Decision & Pick<Step, 'undo'> {
  const { owner, pool, exclusive } = allocation;
  const colliding = there.filter((each) => collide(each, allocation, scene));
  const own = colliding.find((each) => isSameHolder(each.owner, owner));
  if (own && !(own.pool.name === pool.name && sameOwner(own.owner, owner))) return { result: 'present' };
  const isWhole = own !== undefined && (own.exclusive || !exclusive);
  if (isWhole && !wasWritten) return { result: 'present' };

  const others = colliding.filter((each) => each !== own);
  const objection = ownersObjection(allocation, scene) ?? rivalsObjection(allocation, others, scene);
  if (!objection)
    return isWhole
      ? { result: 'present' }
      : { result: 'missing', reason: caveat(allocation), write: put(allocation) };
  // An ADD or a DEL has crossed our write. A pod that has the address keeps its record, whoever else does.
  const isInUse = objection.result === 'conflict' && scene.isReported(allocation);
  return own && wasWritten && !isInUse ? { ...objection, undo: withdraw(own) } : objection;
}

function caveat({ owner }: Allocation): string | undefined {
  const state = stateOf(owner);
  const isUnjudged = state === 'retained' || state === 'unknown' || (owner.kind === 'sandbox' && !owner.pod);
  return isUnjudged ? 'nothing shows whether it was freed since' : undefined;
}

function put(allocation: Allocation): Write {
  const { inherited, ifName, ...saved } = allocation.details ?? {};
  // A sticky hold always has those of its last sandbox.
  const isOutdated = inherited && allocation.owner.kind !== 'stateful-pod';
  const ofEarlierSandbox = isOutdated && { podUid: undefined, node: undefined, restoredBy: undefined };
  const details: Details = { ...saved, ...ofEarlierSandbox };
  const owner = { ...allocation.owner, ifName: allocation.owner.ifName ?? ifName };
  return (store) => reinstate(store, { ...allocation, owner, details });
}

const withdraw =
  ({ pool, address, owner }: Allocation): Write =>
  (store) =>
    store.release({ pool, target: { kind: 'allocation', address, owner }, policy: 'outright' });

/** An IPPool comes back for its addresses, or for the mark that keeps the address layout out of its range. */
export function planPools(objects: readonly IPPool[], addresses: readonly Step[], scene: Scene): Step[] {
  const { snapshot, savedPools } = scene;
  const filling = new Set(addresses.filter(({ result }) => result === 'missing').map(({ pool }) => pool));
  return objects.flatMap((object) => {
    const { name } = object.metadata;
    const pool = savedPools.get(name);
    if (!pool) return stepFor('pool', name, conflict('its spec.range cannot be read'));
    const faults = pool.problems.map((problem) => ({
      ...stepFor('pool', name, conflict(problem)),
      key: problem,
    }));
    const decision: Decision = snapshot.pools.get(keyOf({ namespace: snapshot.namespace, name }))
      ? { result: 'present' }
      : filling.has(name) || pool.unreserved
        ? { result: 'missing', write: (store) => recreatePool(store, object) }
        : obsolete('none of its addresses comes back');
    return [stepFor('pool', name, decision), ...faults];
  });
}
