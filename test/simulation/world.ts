import { GRACE_MS } from '../../lib/cleanup/grace.ts';
import { readDocument } from '../../lib/config/document.ts';
import { parseFlatFile } from '../../lib/config/flat-file.ts';
import type { Layout } from '../../lib/config/network.ts';
import { parseNetwork } from '../../lib/config/parse.ts';
import { add } from '../../lib/ipam/add.ts';
import { NO_JOURNAL_FILES } from '../../lib/ipam/journal/files.ts';
import { RESERVATIONS } from '../harness/client.ts';
import { AddressPools } from './address-pools.ts';
import { ApiServer, forbidden, type Request } from './api-server.ts';
import { Audit } from './audit.ts';
import { Cluster, configOf, nodeName } from './cluster.ts';
import type { Excuse } from './excuses.ts';
import { Ledger } from './ledger.ts';
import { deleteRecords } from './losses.ts';
import { memoryJournal } from './memory-journal.ts';
import { migrate } from './migrator.ts';
import { Node } from './node.ts';
import { Operator } from './operator.ts';
import type { Fate, Plan, Step } from './plan.ts';
import { checkRecovered, checkRestoredEntries, recover } from './recovery.ts';
import { Restorer } from './restorer.ts';
import { Runtime, type Stage } from './runtime.ts';
import { Scheduler, type Violation } from './scheduler.ts';
import type { Weakness } from './weaknesses.ts';
import type { Wire } from './wire.ts';

const PAUSE_MS = GRACE_MS + 10_000;
const LONGEST_REST_MS = 3_600_000;

export interface Run {
  /** With every fate that was drawn, so that it repeats the run. */
  readonly plan: Plan;
  readonly violation?: Violation;
  readonly trace: readonly string[];
  readonly counts: ReadonlyMap<string, number>;
  readonly excuses: ReadonlySet<Excuse>;
}

export interface RunOptions {
  /** Gives each request its fate, in place of the plan. */
  readonly draw?: (isWrite: boolean) => Fate;
  readonly weakness?: Weakness;
}

/** Plays a plan, then ends every pod without further faults, and looks at what is left. */
export async function play(plan: Plan, { draw, weakness }: RunOptions = {}): Promise<Run> {
  const scheduler = new Scheduler();
  scheduler.only = weakness?.only;
  scheduler.denied = weakness?.denied;
  const server = new ApiServer(() => scheduler.nowMs);
  const cluster = new Cluster(server, plan);
  const ledger = new Ledger(scheduler, server, cluster, plan.forkRole);
  const audit = new Audit(scheduler, server, ledger, plan.forkRole);
  const addressPools = new AddressPools(scheduler, server, ledger, plan);
  const counts = new Map<string, number>();
  const count = (event: string) => void counts.set(event, (counts.get(event) ?? 0) + 1);
  const fates: Plan['fates'] = {};
  let calm = false;

  const wire: Wire = {
    scheduler,
    server,
    salt: plan.salt,
    hidesClosings: weakness?.hidesClosings,
    fateOf(key, { method }) {
      const fate = calm ? undefined : draw ? draw(method !== 'GET') : plan.fates[key];
      if (fate) fates[key] = fate;
      count('requests');
      if (fate?.fault) count(`fault ${fate.fault}`);
      return fate ?? {};
    },
    serve(sender, request, fate) {
      weakness?.send?.(request);
      const byNode = sender.host !== 'operator' && sender.host !== 'admin';
      const offence = offenceOf(request, byNode);
      if (offence) scheduler.fail('request', `${sender.name} ${offence}`);
      audit.noteRequest(sender, request, fate);
      if (byNode && plan.forkRole && forkForbids(request)) return forbidden(request);
      return weakness?.serve?.(request, server, sender.host) ?? server.handle(request, fate.lag);
    },
  };
  const nodes = plan.nodes.map((each, index) => {
    const filesFor = (boot: () => string) => {
      const files = each.journal ? { ...memoryJournal(), boot } : NO_JOURNAL_FILES;
      return { ...files, ...weakness?.files?.(files) };
    };
    const node = new Node(wire, nodeName(index), each, filesFor, plan.attempts);
    node.watchedPools = addressPools.watched(weakness?.poolLagMs);
    return node;
  });
  let defined = plan;
  const layouts = new Map(nodes.map((node) => [node, node.plan.layout]));
  const stage: Stage = {
    scheduler,
    server,
    cluster,
    ledger,
    nodes,
    networksOn: (node) => networksOf(defined, layouts.get(node)),
    add: weakness?.add?.(add) ?? add,
    count,
  };
  const scripts = Map.groupBy(plan.steps, ({ actor }) => actor);
  const runtimes = new Map([...scripts.keys()].map((actor) => [actor, new Runtime(stage, actor)]));

  const operators = new Map([...scripts.keys()].map((actor) => [actor, new Operator(wire, actor, count)]));

  const restorers = nodes.map((node) => new Restorer(stage, node));
  server.watchers.add((change) => checkRestoredEntries(stage, change));
  let backup = { version: server.version, at: 0 };

  function administer(step: Step): void {
    scheduler.log('admin', step.do === 'lose' ? `deletes ${step.what}` : step.do);
    count(step.do === 'lose' ? `loss of ${step.what}` : step.do);
    if (step.do === 'back-up') return void (backup = { version: server.version, at: ledger.tick() });
    ledger.noteLoss();
    if (step.do === 'lose') return audit.during(() => deleteRecords(server, step));
    audit.during(() => server.rollBack(backup.version));
    ledger.noteRollBack(backup.at);
    addressPools.followStore();
    for (const runtime of runtimes.values()) runtime.followStore();
  }

  function makeSticky(): void {
    scheduler.log('admin', 'makes the networks sticky');
    const entries = Object.entries(plan.networks).map(([name, ipam]) => [name, { ...ipam, sticky: true }]);
    defined = { ...plan, networks: Object.fromEntries(entries) };
    cluster.define(defined);
    followConfigs();
    ledger.keepWhatIsInUse();
  }

  function setLayout(layout: Layout): void {
    scheduler.log('admin', `sets the layout to ${layout}`);
    for (const node of nodes) layouts.set(node, layout);
    followConfigs();
  }

  function followConfigs(): void {
    for (const port of ledger.ports) port.network = stage.networksOn(port.pod.node)[port.network.name];
  }

  async function act(steps: readonly Step[]): Promise<void> {
    const started = [];
    for (const step of steps) {
      await scheduler.sleep(step.afterMs);
      if (step.do === 'pause') await scheduler.sleep(PAUSE_MS - (scheduler.elapsedMs % PAUSE_MS));
      else if (step.do === 'sweep') await operators.get(step.actor)!.sweep();
      else if (step.do === 'make-sticky') makeSticky();
      else if (step.do === 'edit-pool') addressPools.edit(step.how);
      else if (step.do === 'set-layout') setLayout(step.to);
      else if (step.do === 'migrate') await migrate(wire, `migrate${step.id}`, step.to, count);
      else if (step.do === 'restore') started.push(restorers[step.node].pass(`restore${step.id}`));
      else if (step.do === 'lose' || step.do === 'back-up' || step.do === 'roll-back') administer(step);
      else started.push(runtimes.get(step.actor)!.take(step));
      if (!('overlaps' in step) && step.do !== 'pause') await started.at(-1);
    }
    await Promise.all(started);
  }

  /** A runtime owes each sandbox one DEL that succeeds, and no more. */
  async function deleteSandboxes(): Promise<void> {
    for (const port of ledger.ports) {
      const lastAdd = port.calls.findLastIndex(({ verb }) => verb === 'ADD');
      if (lastAdd < 0 || port.calls.slice(lastAdd + 1).some(({ succeeded }) => succeeded)) continue;
      if (!(await runtimes.get(port.pod.name)!.del(port, `end-${port.attachment.containerId}`, {})))
        scheduler.fail('stuck', 'a DEL fails although nothing is in its way');
    }
  }

  async function removeEverything(): Promise<void> {
    ledger.letEverythingGo();
    cluster.empty();
    const operator = new Operator(wire, 'operator-end', count);
    do await scheduler.sleep(LONGEST_REST_MS);
    while (!audit.isEmpty() && (await operator.sweep()));
  }

  const phase = (work: () => Promise<unknown>) => scheduler.finish(work, () => ledger.check());
  await phase(() => Promise.all([...scripts.values()].map(act)));
  calm = true;
  if (ledger.lostAt > 0 || ledger.ports.some(({ forced }) => forced)) {
    await phase(() => recover(stage, restorers, new Operator(wire, 'operator-after', count)));
    checkRecovered(stage, restorers);
  }
  if (!plan.nodesDie) {
    await phase(deleteSandboxes);
    audit.checkAfterDels();
  }
  await phase(removeEverything);
  audit.checkAfterSweeps();
  counts.set('steps', scheduler.steps);
  const { violation, trace, excuses } = scheduler;
  return { plan: { ...plan, fates }, violation, trace, counts, excuses };
}

const networksOf = (plan: Plan, layout: Layout | undefined) =>
  Object.fromEntries(
    Object.keys(plan.networks).map((name) => [
      name,
      parseNetwork(readDocument(configOf(plan, name)), parseFlatFile('/flat', JSON.stringify({ layout }))),
    ]),
  );

function offenceOf({ method, plural, name, body }: Request, byNode: boolean): string | undefined {
  if (method === 'GET') return byNode && plural === 'pods' && !name ? 'lists pods' : undefined;
  const { uid, resourceVersion } = body.preconditions ?? body.metadata ?? {};
  const conditional = method === 'POST' || (resourceVersion && (uid || method !== 'DELETE'));
  return conditional ? undefined : `sends ${method} ${plural}/${name} without its preconditions`;
}

const forkForbids = ({ method, plural, name }: Request) =>
  plural === RESERVATIONS && (method === 'PUT' || method === 'PATCH' || name === undefined);
