// The port that stands for each allocation.
import type { Port } from '../cloud/neutron.ts';
import type { Answer } from '../cloud/service.ts';
import type { Problem } from '../problem.ts';
import { sameSet } from '../values.ts';
import type { Assignment } from './assignments.ts';
import { type NetworkState, problemOf } from './network.ts';
import { addressesOf } from './ports.ts';
import { type Site, subnetIdOf } from './site.ts';

const LONGEST_DESCRIPTION = 255;

/** The reason when Neutron says that a port has the address. It may be one that this project cannot see. */
export const TAKEN = 'AddressClash';

export const clashAt = (address: string): Problem => ({
  reason: TAKEN,
  message: `Another port has ${address} in Neutron`,
});

/** Gives what went wrong, by address. */
export async function ensurePorts(state: NetworkState, site: Site, assignments: readonly Assignment[]) {
  const { neutron, tags } = state;
  const own = state.ownPorts();
  const problems = new Map<string, Problem>();
  /** A policy or a quota, which would refuse all the others too. */
  let barrier: Problem | undefined;

  async function create({ address, text }: Assignment): Promise<Port | Problem> {
    if (barrier) return barrier;
    const answer = await neutron.createPort({
      network_id: site.networkId,
      name: `whereabouts-${text}`,
      description: tags.unfinished,
      fixed_ips: [{ ip_address: text, subnet_id: subnetIdOf(site, address) }],
      security_groups: site.securityGroupIds,
    });
    if (answer.kind === 'done') return state.put(answer.value);
    if (/IpAddress(AlreadyAllocated|InUse)/.test(answer.message)) return clashAt(text);
    if (answer.status !== 403 && !answer.message.includes('OverQuota'))
      return problemOf(`make a port for ${text}`, answer);
    return (barrier = problemOf('make ports with fixed addresses', answer));
  }

  async function ensure(assignment: Assignment): Promise<Problem | undefined> {
    const port = own.get(assignment.text) ?? (await create(assignment));
    if ('reason' in port) return port;
    const description = `Address of ${assignment.owner}`.slice(0, LONGEST_DESCRIPTION);
    const isRight = port.description === description && sameSet(port.security_groups, site.securityGroupIds);
    let answer = await tagged(state, port);
    if (answer.kind === 'done' && !isRight)
      answer = await neutron.updateOwnPort(port, { description, security_groups: site.securityGroupIds });
    if (answer.kind === 'refused') return problemOf(`update the port of ${assignment.text}`, answer);
    state.put(answer.value);
    return undefined;
  }

  await state.each(assignments, async (assignment) => {
    const problem = await ensure(assignment);
    if (problem) problems.set(assignment.text, problem);
  });
  return problems;
}

/** Deletes the ports of addresses that are not `kept`. One stays while it marks a pair, which would else be left. */
export async function removePorts(state: NetworkState, kept: ReadonlySet<string>): Promise<Problem[]> {
  const live = state.liveMarks();
  const spare = state.ports.filter(
    (port) =>
      state.owns(port) &&
      !addressesOf(port).some((address) => kept.has(address)) &&
      !port.tags.some((tag) => live.has(tag)),
  );
  const problems: Problem[] = [];
  await state.each(spare, async (port) => {
    const finished = await tagged(state, port);
    const answer = finished.kind === 'done' ? await state.neutron.deletePort(port) : finished;
    if (answer.kind === 'done' || answer.status === 404) state.drop(port);
    else problems.push(problemOf(`delete port ${port.id}`, answer));
  });
  return problems;
}

async function tagged(state: NetworkState, port: Port): Promise<Answer<Port>> {
  if (state.tags.areOn(port)) return { kind: 'done', value: port };
  const tags = [...new Set([...port.tags, ...state.tags.ofPort])];
  const answer = await state.neutron.setTags(port, tags);
  return answer.kind === 'done' ? { kind: 'done', value: state.put({ ...port, tags }) } : answer;
}
