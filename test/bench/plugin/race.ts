// The workloads in which our plugin and its peers take turns.
import type { Json } from '../../harness/client.ts';
import type { Namespace } from '../../harness/cluster.ts';
import type { ApiProxy } from '../../harness/proxy.ts';
import { times } from '../in-bulk.ts';
import type { Entrant } from './entrants.ts';
import { clear, createPods, hold, holdAsRecords } from './records.ts';
import { runLanes, type Lane, type Timing } from './lanes.ts';

export type Workload = {
  key: string;
  title: string;
  pods: number;
  nodes?: number;
  networks?: number;
  held?: number;
};

export const WORKLOADS: Workload[] = [
  { key: 'one', title: 'One ADD, small pool', pods: 1, held: 10 },
  { key: 'burst', title: '100 ADDs at once, one node', pods: 100 },
  { key: 'spread', title: '100 ADDs at once over 20 nodes', pods: 100, nodes: 20 },
  { key: 'networks', title: '128 pods on 16 networks each', pods: 128, networks: 16 },
  { key: 'held', title: 'One ADD with 1,000 addresses held', pods: 1, held: 1000 },
];

const SINGLE_TURNS = 25;
/** The agent's bursts are short, and so at the mercy of noise. */
const AGENT_BURSTS = 3;

/** Everything timed for one entrant in one workload. */
export type Score = {
  entrant: Entrant;
  adds: Timing[];
  dels: Timing[];
  requests: number;
  delRequests: number;
  bytes: number;
};
export type Track = { pods: Namespace; proxy?: ApiProxy; peerDel: boolean; peerLimitMs: number };

export const newScore = (entrant: Entrant): Score => ({
  entrant,
  adds: [],
  dels: [],
  requests: 0,
  delRequests: 0,
  bytes: 0,
});

const hasAgent = ({ kind }: Entrant) => kind === 'agent' || kind === 'limit';

let sandboxes = 0;

/** ADDs on all lanes, then their DELs. Either is stopped at its limit. */
export async function takeTurn(
  score: Score,
  lanes: Lane[],
  track: Partial<Track> = {},
  limitsMs: number[] = [],
) {
  const sandbox = String(sandboxes++);
  track.proxy?.reset();
  const added = await runLanes(lanes, 'ADD', sandbox, limitsMs[0]);
  const { requests = 0, bytesToServer = 0, bytesFromServer = 0 } = track.proxy?.reset() ?? {};
  score.adds.push(added);
  score.requests += requests;
  score.bytes += bytesToServer + bytesFromServer;
  const skipsDel = score.entrant.kind === 'peer' && track.peerDel === false && lanes.length > 1;
  if (!added.cutOff && !skipsDel) score.dels.push(await runLanes(lanes, 'DEL', sandbox, limitsMs[1]));
  score.delRequests += track.proxy?.reset().requests ?? 0;
}

export async function race(workload: Workload, entrants: Entrant[], track: Track): Promise<Score[]> {
  const { key, nodes = 1, networks = 1, held = 0 } = workload;
  const base = 20 * (WORKLOADS.indexOf(workload) + 1);
  const ranges: Json[] = times(networks, (index) => ({ range: `10.${base + index}.0.0/16` }));
  const pods = await createPods(track.pods, key, workload.pods, nodes);
  const holders = await createPods(track.pods, `${key}-holder`, held);

  const runners = [];
  // On many networks the single file takes minutes, so it runs only where the agent has no other rival.
  const sitsOut = networks > 1 && entrants.some(({ kind }) => kind === 'peer');
  for (const entrant of entrants.filter(({ kind }) => kind !== 'direct' || !sitsOut)) {
    await clear(entrant.namespace);
    if (held > 0 && entrant.kind !== 'limit')
      await (entrant.ipam?.layout ? holdAsRecords : hold)(entrant.namespace, ranges[0].range, holders);
    const lanes = await entrant.lanes(pods, ranges, nodes);
    // Untimed: it creates the pools, and each agent opens its connection.
    for (const lane of lanes.slice(0, hasAgent(entrant) ? nodes : 1)) {
      await takeTurn(newScore(entrant), [lane]);
    }
    runners.push({ score: newScore(entrant), lanes });
  }

  const scores = runners.map(({ score }) => score);
  const turns = workload.pods === 1 ? times(SINGLE_TURNS, () => runners).flat() : burstOrder(runners);
  for (const { score, lanes } of turns) {
    // A peer that has taken longer than another cannot be the fastest, and some would go on for many minutes.
    const limited = score.entrant.kind === 'peer' && workload.pods > 1;
    await takeTurn(
      score,
      lanes,
      track,
      limited
        ? (['adds', 'dels'] as const).map((verb) => Math.min(track.peerLimitMs, bestMs(scores, verb)))
        : [],
    );
  }
  return scores;
}

function burstOrder<T extends { score: Score }>(runners: T[]) {
  const agent = runners.filter(({ score }) => hasAgent(score.entrant));
  const others = runners.filter((each) => !agent.includes(each));
  const rounds = Math.max(AGENT_BURSTS, others.length);
  return times(rounds, (round) => [
    ...(round < AGENT_BURSTS ? agent : []),
    ...others.slice(round, round + 1),
  ]).flat();
}

function bestMs(scores: Score[], verb: 'adds' | 'dels') {
  const timings = scores.flatMap((score) => (score.entrant.kind === 'peer' ? score[verb] : []));
  const whole = timings.filter(({ cutOff, failures }) => !cutOff && failures.length === 0);
  return Math.min(...whole.map(({ wallMs }) => wallMs));
}
