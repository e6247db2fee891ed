// Writes address pairs. A pair's mark is stored before the pair and removed after it, so none is ever left unknown.
import type { Pair, Port } from '../cloud/neutron.ts';
import type { Refused } from '../cloud/service.ts';
import type { Problem } from '../problem.ts';
import { type NetworkState, problemOf } from './network.ts';
import type { WantedPair } from './pair-plan.ts';
import { addressOf, hasPair, pairKey } from './ports.ts';

const MOST_TRIES = 6;
/** After a mark, it makes another mark, of no pair. */
const FENCE = ':fence';

/** Makes our pairs on all ports the wanted ones, but leaves those of `frozen` addresses. Gives problems by port ID. */
export async function writePairs(
  state: NetworkState,
  pairs: readonly WantedPair[],
  frozen: ReadonlySet<string>,
) {
  await fenceLateWrites(state, pairs);
  const byPort = Map.groupBy(pairs, ({ on }) => on.id);
  const problems = new Map<string, Problem>();
  await state.each(state.ports, async (port) => {
    const wanted = new Map(byPort.get(port.id)?.map((each) => [pairKey(each.pair), each]));
    const problem = await writeTo(state, port, wanted, frozen);
    if (problem) problems.set(port.id, problem);
  });
  return problems;
}

async function writeTo(
  state: NetworkState,
  first: Port,
  wanted: ReadonlyMap<string, WantedPair>,
  frozen: ReadonlySet<string>,
): Promise<Problem | undefined> {
  const action = `set the address pairs of port ${first.id}`;
  const stays = (pair: Pair) =>
    wanted.has(pairKey(pair)) || frozen.has(addressOf(pair)) || !state.ownsPair(first, pair);
  let limit = Infinity;
  for (let tries = 0; tries < MOST_TRIES; tries++) {
    const port = state.latest(first);
    const kept = port.allowed_address_pairs.filter(stays);
    const missing = [...wanted.values()].filter(({ pair }) => !hasPair(port, pair));
    const added = missing.slice(0, Math.max(0, limit - kept.length));
    const ours = [...wanted.values()].filter(
      (each) => added.includes(each) || state.ownsPair(port, each.pair),
    );
    const unmarked = await mark(state, ours);
    if (unmarked) return problemOf(`tag a port, to ${action}`, unmarked);
    if (added.length === 0 && kept.length === port.allowed_address_pairs.length)
      return missing.length > 0 ? fullPort(port, limit) : undefined;

    const all = [...kept, ...added.map(({ pair }) => pair)];
    const answer = await state.neutron.updatePort(port, { allowed_address_pairs: all });
    if (answer.kind === 'done') state.put(answer.value);
    else if (limitIn(answer) < limit) limit = limitIn(answer);
    else if (answer.status !== 412 && answer.status !== 404) return problemOf(action, answer);
    else if (!(await readAgain(state, port))) return undefined;
  }
  throw new Error(`cannot ${action}: it keeps changing`);
}

/** Neutron tells its limit only by refusing. */
const limitIn = ({ message }: Refused): number =>
  Number(/AllowedAddressPairExhausted.*? maximum (\d+)/.exec(message)?.[1] ?? Infinity);

const fullPort = ({ id }: Port, limit: number): Problem => ({
  reason: 'TooManyPairs',
  message: `Port ${id} has the ${limit} address pairs that Neutron allows: set spec.openstack.addressPairs to Range with ipvlan, or have max_allowed_address_pair raised`,
});

async function readAgain(state: NetworkState, port: Port): Promise<boolean> {
  const now = await state.neutron.port(port.id);
  if (now) state.put(now);
  else state.drop(port);
  return now !== undefined;
}

async function mark(state: NetworkState, pairs: readonly WantedPair[]): Promise<Refused | undefined> {
  for (const { on, pair, markOn } of pairs) {
    const tag = state.markOf(on, pair);
    if (state.latest(markOn).tags.includes(tag)) continue;
    const answer = await state.neutron.addTag(markOn, tag);
    if (answer.kind === 'refused') return answer;
    const marked = state.latest(markOn);
    state.put({ ...marked, tags: [...marked.tags, tag] });
  }
  return undefined;
}

/** The marks of pairs that are neither wanted nor in place, each with the port that bears it. */
function spareMarks(state: NetworkState, pairs: readonly WantedPair[]) {
  const kept = state.liveMarks().union(new Set(pairs.map(({ on, pair }) => state.markOf(on, pair))));
  return state.ports.flatMap((port) =>
    state.tags.marksOn(port).flatMap((tag) => (kept.has(tag) ? [] : { port, tag })),
  );
}

/**
 * A mark without its pair may stand for a write that got no reply and is still on its way. A new tag moves the port's
 * revision on, so that this write fails if it comes later, and is seen by the next read if it has come.
 */
async function fenceLateWrites(state: NetworkState, pairs: readonly WantedPair[]): Promise<void> {
  for (const { tag } of spareMarks(state, pairs)) {
    const port = state.byId(state.tags.portIdIn(tag));
    if (!port || tag.endsWith(FENCE) || port.tags.includes(tag + FENCE)) continue;
    await state.neutron.addTag(port, tag + FENCE);
    await readAgain(state, port);
  }
}

export async function removeMarks(state: NetworkState, pairs: readonly WantedPair[]): Promise<Problem[]> {
  const problems: Problem[] = [];
  await state.each(spareMarks(state, pairs), async ({ port, tag }) => {
    const answer = await state.neutron.removeTag(port, tag);
    if (answer.kind === 'refused' && answer.status !== 404)
      problems.push(problemOf(`untag port ${port.id}`, answer));
  });
  return problems;
}
