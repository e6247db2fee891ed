// One pass over one pool. It begins with what Neutron has, so it may be cut short anywhere.
import type { Problem } from '../problem.ts';
import type { NetworkState } from './network.ts';
import { clashAt, ensurePorts, removePorts } from './own-ports.ts';
import { type Need, type PairInputs, planPairs, WAITING } from './pair-plan.ts';
import { removeMarks, writePairs } from './pairs.ts';
import type { PlacedPod } from './pods.ts';
import { hasPair } from './ports.ts';
import type { Site } from './site.ts';

export interface PoolInputs extends Omit<PairInputs, 'ports' | 'portOf'> {
  readonly site: Site;
  /** Addresses that others have, for which nothing is made. */
  readonly taken: ReadonlySet<string>;
  /** Addresses for which nothing is made or removed. */
  readonly unconfirmed: readonly string[];
}

/** Whether one pod's traffic from one address passes. */
export interface Verdict {
  /** As it was when the pass began. */
  readonly pod: PlacedPod;
  readonly address: string;
  readonly problem: Problem | undefined;
}

export async function converge(state: NetworkState, inputs: PoolInputs) {
  const { site, assignments, taken, unconfirmed } = inputs;
  const before = state.ownPorts();
  const open = assignments.filter(({ text }) => before.has(text) || !taken.has(text));
  const byAddress = await ensurePorts(state, site, open);

  const own = state.ownPorts();
  const portOf: PairInputs['portOf'] = (address) => {
    const port = own.get(address);
    if (port && state.tags.areOn(port)) return port;
    const waiting = { reason: WAITING, message: `${address} has no port in Neutron yet` };
    return taken.has(address) ? clashAt(address) : (byAddress.get(address) ?? waiting);
  };
  const { pairs, needs } = planPairs({ ...inputs, ports: state.ports, portOf });
  const addresses = assignments.map(({ text }) => text);
  const portless = addresses.filter((address) => 'reason' in portOf(address));
  const byPort = await writePairs(state, pairs, new Set([...unconfirmed, ...portless]));
  const ofRemovals = [
    ...(await removePorts(state, new Set([...unconfirmed, ...addresses]))),
    ...(await removeMarks(state, pairs)),
  ];

  const problemWith = ({ needs: need, address }: Need): Problem | undefined => {
    if (!need || 'reason' in need) return need;
    if (hasPair(state.latest(need.on), need.pair)) return undefined;
    return (
      byPort.get(need.on.id) ?? {
        reason: WAITING,
        message: `${address} is not yet allowed on the node's port`,
      }
    );
  };
  const judged = needs.map((need) => ({ pod: need.pod, address: need.address, problem: problemWith(need) }));
  return {
    verdicts: judged.filter((each): each is Verdict => each.pod !== undefined),
    byAddress,
    problems: [
      ...byAddress.values(),
      ...judged.flatMap(({ problem }) => problem ?? []),
      ...byPort.values(),
      ...ofRemovals,
    ],
  };
}

/** Removes all that the pool has on the network. */
export async function clear(state: NetworkState): Promise<Problem[]> {
  const byPort = await writePairs(state, [], new Set());
  return [...byPort.values(), ...(await removePorts(state, new Set())), ...(await removeMarks(state, []))];
}
