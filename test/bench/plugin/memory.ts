// The agent's resident memory: idle, in a burst, and over many calls.
import type { Cluster, Namespace } from '../../harness/cluster.ts';
import { memoryMiB } from '../../harness/processes.ts';
import { times } from '../in-bulk.ts';
import { AGENT, enter } from './entrants.ts';
import { newScore, takeTurn } from './race.ts';
import { createPods } from './records.ts';
import { printTable } from './report.ts';

const CHECKPOINTS = 5;

export async function measureMemory(cluster: Cluster, pods: Namespace, calls: number) {
  await using entrant = await enter(AGENT, cluster);
  const networks = times(10, (index) => ({ range: `10.${index}.0.0/16` }));
  const lanes = await entrant.lanes(await createPods(pods, 'memory', 100), networks);
  const { pid } = entrant.installed[0].daemon;
  const sample = (after: number) => ({
    calls: after,
    'resident MiB': memoryMiB(pid, 'VmRSS').toFixed(0),
    'of it anonymous': memoryMiB(pid, 'RssAnon').toFixed(0),
    'peak so far': memoryMiB(pid, 'VmHWM').toFixed(0),
  });

  const score = newScore(entrant);
  const rows = [sample(0)];
  for (let made = 0; made < calls;) {
    await takeTurn(score, lanes);
    made += 2 * lanes.length * networks.length;
    if (made >= (rows.length * calls) / CHECKPOINTS) rows.push(sample(made));
  }
  printTable("The agent's memory over bursts of ADDs and DELs, 100 at once", rows);
  return [score];
}
