import { culpritOf, historyOf, type Write } from './blame.ts';
import type { Fleet } from './fleet.ts';
import { describe, type Finding, FINDING_KINDS, type Ledger, OURS } from './ledger.ts';
import type { Logs } from './logs.ts';
import { QUOTA } from './networks.ts';
import type { Runtime } from './runtime.ts';
import type { Tally } from './tally.ts';
import { AFTER_OUTAGE_MS } from './windows.ts';

const SHOWN_PER_KIND = 3;
const SHOWN_LINES = 12;

type Run = { fleet: Fleet; runtime: Runtime; tally: Tally; seed: string; strict: boolean; seconds: number };

/** Prints the outcome, and gives whether we passed. With `strict`, no call of ours may have failed. */
export function report({ fleet, runtime, tally, seed, strict, seconds }: Run) {
  const { ledger, calls, failures } = runtime;
  const { requests, faults } = fleet.proxy.counts;
  const writes = ledger.findings.length > 0 ? fleet.writes() : [];
  const blamed = Map.groupBy(ledger.findings, (finding) => culpritOf(finding, writes));
  const plugins = [...new Set(fleet.nodes.map(({ plugin }) => plugin))];
  const ofKind = (plugin: string, kind: string) =>
    blamed.get(plugin)?.filter((each) => each.kind === kind) ?? [];

  for (const plugin of plugins) {
    for (const finding of FINDING_KINDS.flatMap((kind) => ofKind(plugin, kind).slice(0, SHOWN_PER_KIND))) {
      console.log(`\n${finding.kind}, caused by ${plugin}: ${finding.text}`);
      for (const line of storyOf(finding, writes, fleet.logs)) console.log(`  ${line}`);
    }
  }

  console.log(`\nSeed ${seed}: ${calls} calls on ${fleet.nodes.length} nodes in ${Math.round(seconds)} s`);
  console.log(`${ledger.granted} addresses given; ${faults} of ${requests} API requests broken`);
  if (fleet.hasPools) console.log(`At most ${ledger.mostOfQuota} addresses at once from a quota of ${QUOTA}`);
  console.log(tally.lines().join('\n'));
  if (ledger.windows.disasters.length > 0) console.log(`\n${recoveryLines(ledger).join('\n')}`);
  const failed = failures.lines();
  if (failed.length > 0) console.log(`\nWhy calls of ours failed:\n${failed.join('\n')}`);
  console.log();
  for (const plugin of plugins) {
    console.log(
      `${plugin}: ${FINDING_KINDS.map((kind) => `${ofKind(plugin, kind).length} ${kind}`).join(', ')}`,
    );
  }

  // A plugin that gives no address gives no duplicate either.
  const works = tally.of(`${OURS}: ADD succeeded`) > tally.of(`${OURS}: ADD failed`);
  const passed = works && !blamed.has(OURS) && !(strict && failed.length > 0);
  console.log(passed ? 'PASSED' : 'FAILED');
  return passed;
}

/** The last writes to a finding's records, among what was logged of its address then and soon after. */
function storyOf(finding: Finding, writes: Write[], logs: Logs) {
  const [tenure] = finding.tenures;
  const logged = tenure ? logs.about(tenure.address, tenure.askedMs, finding.atMs + AFTER_OUTAGE_MS) : [];
  const written = historyOf(finding, writes).map(({ atMs, writer, record, value }) => {
    return { atMs, text: `${writer}: ${record} ${value ? JSON.stringify(value) : 'removed'}` };
  });
  const said = logged.map(({ atMs, writer, fields }) => ({
    atMs,
    text: `${writer}: ${JSON.stringify(fields)}`,
  }));
  return [...written.slice(-SHOWN_LINES), ...said.slice(-SHOWN_LINES)]
    .sort((a, b) => a.atMs - b.atMs)
    .map(
      ({ atMs, text }) => `${atMs - finding.atMs} ms, ${text.replace(/([0-9a-f]{8})[0-9a-f]{56}/g, '$1')}`,
    );
}

const inSeconds = (ms: number) => `${(ms / 1000).toFixed(1)} s`;

/** Times end with the first audit that saw the outcome, so they are up to an audit's pause too long. */
function recoveryLines({ windows: { disasters, duplicates, recoveries }, holdsLost }: Ledger) {
  const longest = (some: typeof recoveries) => inSeconds(Math.max(0, ...some.map(({ ms }) => ms)));
  const [later, direct] = [true, false].map((kind) => recoveries.filter((each) => each.afterRival === kind));
  return [
    ...disasters.flatMap((disaster) => {
      const own = direct.filter((each) => each.disaster === disaster);
      const waited = later.filter((each) => each.disaster === disaster);
      const twice = duplicates.filter((each) => each.disaster === disaster);
      return [
        `${disaster.what}: ${own.length} addresses recorded within ${longest(own)}, and ${waited.length} after another owner`,
        ...twice.map(({ tenures, atMs, reportedMs, overdue }) => {
          const again = duplicates.some((each) => each.atMs < atMs && each.tenures[0] === tenures[0]);
          const unreported = overdue ? 'NOT REPORTED' : 'one side ended before any report';
          const outcome = reportedMs ? `reported after ${inSeconds(reportedMs - atMs)}` : unreported;
          return `  duplicate ${tenures[0].address}${again ? ' again' : ''}: ${tenures.map(describe).join(' and ')}, ${outcome}`;
        }),
      ];
    }),
    `Longest recovery: ${longest(direct)} after a disaster, ${longest(later)} after another owner had the address`,
    `${duplicates.length} duplicates arose in windows; ${holdsLost} addresses without a sandbox could not be followed`,
  ];
}
