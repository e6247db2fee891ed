// `npm run stress`: see docs/design/reliability.md.
import { randomInt } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Command, Option } from 'commander';
import { build } from '../harness/build.ts';
import { eventually } from '../harness/eventually.ts';
import { asCount } from '../harness/options.ts';
import { CRDS } from '../harness/paths.ts';
import { readPeers } from '../harness/peers.ts';
import { killDaemons } from '../harness/processes.ts';
import { Random } from '../simulation/random.ts';
import { faultyApi, keepMigrating, sabotaged, superviseOperators, wreakHavoc } from './chaos.ts';
import { bringDisasters } from './disasters.ts';
import { startFleet } from './fleet.ts';
import { Ledger, leftovers } from './ledger.ts';
import { NETWORKS } from './networks.ts';
import { report } from './report.ts';
import { persist, Runtime } from './runtime.ts';
import { Tally } from './tally.ts';
import { live, ordinary } from './workload.ts';

const PODS_AT_ONCE = 96;
/** Pods that run from the start to the end, through every sweep and restart. */
const RESIDENTS = 24;
const AUDIT_PAUSE_MS = 1000;
const LISTEN_PAUSE_MS = 250;
const CLEAN_UP_LIMIT_MS = 90_000;

const options = new Command('npm run stress --')
  .description(
    'Calls the built plugin under faults and audits the records. PEERS=name=path,... mixes in other plugins.',
  )
  .option('--calls <count>', 'how many ADDs and DELs to make, at least', asCount, 10_000)
  .option('--seed <text>', 'seeds the workload, the faults and the kills (default: a random one)')
  .option('--no-kills', 'break requests only, and demand that every call succeeds')
  .option('--disasters', 'also delete records and restore etcd, and audit the recovery')
  .addOption(
    new Option('--layout <name>', "in the nodes' flat files")
      .choices(['ippool', 'address'])
      .default('ippool'),
  )
  .addOption(
    new Option('--earlier-nodes <count>', 'how many nodes have release 0.1')
      .argParser(asCount)
      .default(0)
      .conflicts(['disasters', 'migrate']),
  )
  .addOption(
    new Option('--migrate', 'move the records from one layout to the other and back, all the time').conflicts(
      'disasters',
    ),
  )
  .addOption(
    new Option('--pools', 'also use two AddressPools, the first with a quota').conflicts([
      'disasters',
      'migrate',
    ]),
  )
  .option('--sabotage', 'strip the preconditions from pool writes, to see the audit fail')
  .parse()
  .opts();
const { calls, kills, disasters, seed = String(randomInt(1e6)) } = options;
const peers = readPeers();
if (disasters && peers.length > 0)
  throw new Error('--disasters cannot be used with PEERS, which restore no records');

// An exit, unlike a fatal signal, removes the scratch folders.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(130));
await build();
console.log(`Seed ${seed}: ${calls} calls. Starting etcd, kube-apiserver, the nodes and the operators`);
// On the other networks the nodes have to recover alone.
const defined = disasters ? [NETWORKS.wide, NETWORKS.plain, NETWORKS.lasting] : [];
const fleet = await startFleet(peers, process.env.PEER_CRDS ?? CRDS, defined, options);
const [ledger, tally] = [new Ledger(), new Tally()];
const runtime = new Runtime(fleet, ledger, tally, kills ? new Random(`${seed} kills`) : undefined);
const startedMs = Date.now();
const faults = faultyApi(new Random(`${seed} faults`));
fleet.proxy.hook = options.sabotage ? sabotaged(faults) : faults;

const finished = new AbortController();
const audits = new EventEmitter().setMaxListeners(0);
const readRecords = () =>
  fleet.records().catch((error) => {
    ledger.windows.outage();
    throw error;
  });
async function keepAuditing() {
  for (; !finished.signal.aborted; await sleep(AUDIT_PAUSE_MS)) {
    const audit = ledger.audit(() => persist(readRecords));
    audits.emit('begun', audit);
    await audit;
    tally.count('audits');
  }
}
// Apart from the audits, since a slow one would give a late report more time.
async function keepListening() {
  for (; !finished.signal.aborted; await sleep(LISTEN_PAUSE_MS)) {
    fleet.logs.collect();
    if (disasters) ledger.hear(fleet.logs.duplicates());
  }
}
const audited = async () => (await once(audits, 'begun'))[0];
const background = Promise.all([
  keepAuditing(),
  keepListening(),
  superviseOperators(fleet, finished.signal),
  options.migrate && keepMigrating(fleet, new Random(`${seed} migrations`), tally, finished.signal),
]);
let shown = 0;
const ticker = setInterval(() => {
  console.log(`${runtime.calls} calls, ${ledger.findings.length} findings`);
  for (const { kind, text } of ledger.findings.slice(shown, shown + 3)) console.log(`  ${kind}: ${text}`);
  shown = ledger.findings.length;
}, 15_000);

let lives = 0;
const newScene = (name = `pod-${lives++}`) => ({
  runtime,
  audited,
  name,
  random: new Random(`${seed} ${name}`),
});
const living = new Set<string>();
async function auditWhile(goesOn: () => boolean) {
  do await audited();
  while (goesOn());
}
const { windows } = ledger;
const calm = () => auditWhile(() => windows.recovering);
const isNameInUse = (pod: string) => living.has(/^pod-\d+/.exec(pod)![0]);
const stage = { runtime, random: new Random(`${seed} disasters`), newScene, isNameInUse, calm };
let striking = disasters;
const churn = Promise.all([
  ...Array.from({ length: Math.min(PODS_AT_ONCE, Math.ceil(calls / 12)) }, async () => {
    while (runtime.calls < calls || striking) {
      const scene = newScene();
      living.add(scene.name);
      await live(scene);
      living.delete(scene.name);
    }
  }),
  disasters && bringDisasters(stage, tally, calls).then(() => (striking = false)),
]);
const lastAudit = churn.then(() => {
  windows.blocksEndMs = Date.now() + CLEAN_UP_LIMIT_MS;
  return auditWhile(() =>
    ledger.tenures.some((each) => windows.awaitsRecovery(each) || windows.awaitsReport(each)),
  );
});
await Promise.all([
  churn,
  ...Array.from({ length: RESIDENTS }, () => ordinary(newScene(), lastAudit)),
  kills && wreakHavoc(runtime, new Random(`${seed} havoc`), tally, calls),
]);
clearInterval(ticker);

console.log('Every pod has gone. Waiting for the operator');
// Long enough for the last late write to land.
await sleep(3000);
const isClean = async () => leftovers(await fleet.records()).length === 0;
await eventually(isClean, { timeoutMs: CLEAN_UP_LIMIT_MS, intervalMs: 500 }).catch(() => {});
ledger.close(await persist(fleet.records));
finished.abort();
await background;
await killDaemons();

const passed = report({
  fleet,
  runtime,
  tally,
  seed,
  strict: !kills && !disasters,
  seconds: (Date.now() - startedMs) / 1000,
});
process.exit(passed ? 0 : 1);
