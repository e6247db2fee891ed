import type { Timing } from './lanes.ts';
import type { Score, Workload } from './race.ts';

function quantile(values: number[], fraction: number) {
  const sorted = values.toSorted((a, b) => a - b);
  return sorted[Math.max(0, Math.ceil(fraction * sorted.length) - 1)];
}

export const medianMs = (timings: Timing[]) =>
  quantile(
    timings.map(({ wallMs }) => wallMs),
    0.5,
  );

export function duration(ms: number | undefined) {
  if (ms === undefined) return '-';
  return ms < 999.5 ? `${ms.toPrecision(3)} ms` : `${(ms / 1000).toPrecision(3)} s`;
}

export function printTable(title: string, rows: Record<string, string | number>[]) {
  const lines = [Object.keys(rows[0]), ...rows.map((row) => Object.values(row).map(String))];
  const widths = lines[0].map((_, column) => Math.max(...lines.map((line) => line[column].length)));
  const pad = (cell: string, column: number) => cell[column === 0 ? 'padEnd' : 'padStart'](widths[column]);
  console.log(`\n${title}\n${lines.map((line) => `  ${line.map(pad).join('  ')}`).join('\n')}`);
}

const failuresOf = ({ adds, dels }: Score) => [...adds, ...dels].flatMap(({ failures }) => failures);
const duplicatesOf = ({ adds }: Score) =>
  adds.reduce((sum, { addresses }) => sum + addresses.length - new Set(addresses).size, 0);

/** What our own entrants got wrong. It fails the run; a peer's faults are only counted. */
export const faultsOf = (scores: Score[]) =>
  scores
    .filter(({ entrant }) => entrant.kind !== 'peer')
    .flatMap((score) => [
      ...failuresOf(score).map((reply) => `${score.entrant.name} failed: ${reply}`),
      ...(duplicatesOf(score) > 0 ? [`${score.entrant.name} gave an address twice`] : []),
      ...([...score.adds, ...score.dels].some(({ cutOff }) => cutOff) ? [`${score.entrant.name} hung`] : []),
    ]);

const callsOf = ({ adds }: Score) => adds.flatMap(({ callsMs }) => callsMs);

/** Marks a time that was cut off, or a ratio to one. */
export const atLeast = (timings: Timing[]) => (timings[0]?.cutOff ? '> ' : '');

/** The peer with the shortest time, whatever its failures, or else the one that got furthest. Without peers, the single file. */
export function rivalIn(scores: Score[]): Score | undefined {
  const peers = scores.filter(({ entrant }) => entrant.kind === 'peer');
  const [fastest] = peers.sort(
    (a, b) => medianMs(a.adds) - medianMs(b.adds) || callsOf(b).length - callsOf(a).length,
  );
  return fastest ?? scores.find(({ entrant }) => entrant.name === 'direct');
}

export function printRace({ title }: Workload, scores: Score[]) {
  const rival = rivalIn(scores);
  const limit = scores.find(({ entrant }) => entrant.kind === 'limit');
  const whole = (timings: Timing[]) => `${atLeast(timings)}${duration(medianMs(timings))}`;
  const rows = scores.map((score) => {
    const { entrant, adds, dels, requests, bytes } = score;
    const callsMs = callsOf(score);
    const complete = !adds[0].cutOff;
    const perAdd = (total: number) => (total / callsMs.length).toFixed(1);
    return {
      entrant: entrant.name,
      ADD: whole(adds),
      speed:
        rival && complete
          ? `${atLeast(rival.adds)}${(medianMs(rival.adds) / medianMs(adds)).toFixed(2)}x`
          : '-',
      ...(limit && { 'of the limit': `${(medianMs(adds) / medianMs(limit.adds)).toFixed(2)}x` }),
      calls: callsMs.length,
      'call p50': duration(quantile(callsMs, 0.5)),
      'call p99': duration(quantile(callsMs, 0.99)),
      DEL: whole(dels),
      failed: failuresOf(score).length,
      twice: duplicatesOf(score),
      ...(requests > 0 && {
        'requests/ADD': perAdd(requests),
        'requests/DEL': perAdd(score.delRequests),
        'kB/ADD': perAdd(bytes / 1000),
      }),
    };
  });
  printTable(rival ? `${title} (speed against ${rival.entrant.name})` : title, rows);
}
