// Compares a balancer's parts with what its Service asks for. No I/O.
import type { Call } from '../../common/server.ts';
import type { Listener, Member, Part, Parts, Pool } from '../cloud/octavia.ts';
import { pathOf } from '../cloud/service.ts';
import { sameSet, spelt } from '../values.ts';
import type { WantedListener, WantedMember, WantedParts } from './wanted.ts';

const MONITOR = { delay: 5, timeout: 3, max_retries: 1 };
const MONITOR_TYPES: Readonly<Record<string, string>> = { UDP: 'UDP-CONNECT' };

export interface Step extends Call {
  /** Such as "create pool TCP-80". */
  readonly action: string;
  /** It removes a part that is in ERROR, so that a later step makes it again. */
  readonly repairs?: boolean;
}

const isBroken = (part: Part): boolean => part.provisioning_status === 'ERROR';

const partsIn = (pool: Pool): Part[] => [pool, ...pool.members, ...(pool.monitor ? [pool.monitor] : [])];

/** Parts that someone else has added. Deleting what holds them would delete them too. */
export const foreignParts = ({ listeners, pools }: Parts, tag: string): Part[] =>
  [...listeners, ...pools.flatMap(partsIn)].filter(({ tags }) => !tags.includes(tag));

/** The first difference, or undefined if there is none. A listener opens last, when its pool is complete. */
export function nextStep(balancer: Part, wanted: WantedParts, actual: Parts, tag: string): Step | undefined {
  const isOurs = ({ tags }: Part): boolean => tags.includes(tag);
  const [listeners, pools] = [actual.listeners.filter(isOurs), actual.pools.filter(isOurs)];
  const common = { tags: [tag], admin_state_up: true };

  function* removals(): Generator<Step> {
    const isSpare = (part: Part) =>
      isBroken(part) || !wanted.listeners.some(({ name }) => name === part.name);
    for (const listener of listeners.filter(isSpare)) yield removal('listener', listener);
    for (const pool of pools) {
      const isSecond = pools.find(({ name }) => name === pool.name) !== pool;
      if ((isSpare(pool) || isSecond) && partsIn(pool).every(isOurs)) yield removal('pool', pool);
      if (pool.monitor && isOurs(pool.monitor) && isBroken(pool.monitor))
        yield removal('healthmonitor', pool.monitor);
    }
  }

  function* poolSteps({ name, protocol, members }: WantedListener, pool: Pool | undefined): Generator<Step> {
    const persistence = wanted.sticky ? { type: 'SOURCE_IP' } : null;
    const settings = { lb_algorithm: wanted.algorithm, session_persistence: persistence };
    if (!pool) {
      yield creation('pool', name, { ...common, ...settings, protocol, loadbalancer_id: balancer.id });
      return;
    }
    if (
      differs(pool, { lb_algorithm: wanted.algorithm }) ||
      pool.session_persistence?.type !== persistence?.type
    )
      yield update('pool', pool, settings);
    yield* memberSteps(pool, members, tag);
    const type = MONITOR_TYPES[protocol] ?? protocol;
    if (!pool.monitor)
      yield creation('healthmonitor', name, { ...common, ...MONITOR, type, pool_id: pool.id });
    else if (isOurs(pool.monitor) && differs(pool.monitor, MONITOR))
      yield update('healthmonitor', pool.monitor, MONITOR);
  }

  function* listenerSteps(
    { name, protocol, port }: WantedListener,
    listener: Listener | undefined,
    pool: Pool,
  ) {
    // A provider that cannot filter refuses the field, so it is sent only when it says something.
    const filter = wanted.sourceRanges.length > 0 && { allowed_cidrs: wanted.sourceRanges };
    const place = { loadbalancer_id: balancer.id, protocol, protocol_port: port };
    if (!listener)
      yield creation('listener', name, { ...common, ...place, ...filter, default_pool_id: pool.id });
    else if (differs(listener, { default_pool_id: pool.id }))
      yield update('listener', listener, { default_pool_id: pool.id });
  }

  function* steps(): Generator<Step> {
    if (!balancer.admin_state_up) yield update('loadbalancer', balancer, {});
    yield* removals();
    // Before the rest, so that pods which keep changing cannot hold up the closing of a door.
    for (const listener of listeners)
      if (!sameSet(listener.allowed_cidrs?.map(spelt) ?? [], wanted.sourceRanges.map(spelt)))
        yield update('listener', listener, { allowed_cidrs: wanted.sourceRanges });
    for (const each of wanted.listeners) {
      const isNamed = ({ name }: Part): boolean => name === each.name;
      const pool = pools.find(isNamed);
      yield* poolSteps(each, pool);
      if (pool) yield* listenerSteps(each, listeners.find(isNamed), pool);
    }
  }

  const [first] = steps();
  return first;
}

/** One request sets all members, so those of others are sent back as they are. */
function* memberSteps(pool: Pool, wanted: readonly WantedMember[], tag: string): Generator<Step> {
  const keyOf = ({ address, protocol_port: port }: WantedMember | Member) => `${spelt(address)} ${port}`;
  const ours = pool.members.filter(({ tags }) => tags.includes(tag));
  const foreign = pool.members.filter((member) => !ours.includes(member));
  const broken = ours.filter(isBroken);
  const closed = new Set([...foreign, ...broken].map(keyOf));
  const next = wanted.filter((member) => !closed.has(keyOf(member)));
  if (sameSet(ours.map(keyOf), next.map(keyOf)) && ours.every((member) => member.admin_state_up)) return;
  const members = [
    ...next.map((member) => ({ ...member, tags: [tag] })),
    ...foreign.map(({ address, protocol_port, weight, backup, admin_state_up }) => ({
      address,
      protocol_port,
      weight,
      backup,
      admin_state_up,
    })),
  ];
  yield {
    method: 'PUT',
    path: pathOf('pools', pool.id, 'members'),
    body: { members },
    action: `set the members of pool ${pool.name}`,
    repairs: broken.length > 0,
  };
}

type Kind = 'loadbalancer' | 'listener' | 'pool' | 'healthmonitor';

const differs = <T extends Part>(part: T, fields: Partial<T>): boolean =>
  !part.admin_state_up || Object.entries(fields).some(([key, value]) => part[key as keyof T] !== value);

const creation = (kind: Kind, name: string, fields: object): Step => ({
  method: 'POST',
  path: `${kind}s`,
  body: { [kind]: { ...fields, name } },
  action: `create ${kind} ${name}`,
});

const update = (kind: Kind, { id, name }: Part, fields: object): Step => ({
  method: 'PUT',
  path: pathOf(`${kind}s`, id),
  body: { [kind]: { ...fields, admin_state_up: true } },
  action: `update ${kind} ${name}`,
});

const removal = (kind: Kind, part: Part): Step => ({
  method: 'DELETE',
  path: pathOf(`${kind}s`, part.id),
  action: `delete ${kind} ${part.name}`,
  repairs: isBroken(part),
});
