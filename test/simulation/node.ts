import { CniError } from '../../lib/cni/error.ts';
import { KeyedMutex } from '../../lib/concurrency.ts';
import type { Context } from '../../lib/ipam/context.ts';
import type { JournalFiles } from '../../lib/ipam/journal/files.ts';
import type { LiveSandbox } from '../../lib/ipam/journal/history.ts';
import { Journal } from '../../lib/ipam/journal/journal.ts';
import { ApiError } from '../../lib/kube/api-error.ts';
import { Api } from '../../lib/kube/api.ts';
import type { KubeObject } from '../../lib/kube/resource.ts';
import { openStore } from '../../lib/store/open.ts';
import type { Store } from '../../lib/store/store.ts';
import { NAMESPACE } from './cluster.ts';
import type { CallPlan, NodePlan } from './plan.ts';
import { Process, type Wire } from './wire.ts';

const CALL_LIMIT_MS = 50_000;

export type Outcome<T> =
  { readonly ok: true; readonly value: T } | { readonly ok: false; readonly why: string };

export interface Call<T> extends CallPlan {
  /** Names the process, if the call gets its own. */
  readonly name: string;
  readonly turn?: string;
  readonly work: (context: Context) => Promise<T>;
  /** The work is over, which may be long after the runtime gave up. */
  readonly ended?: () => void;
}

/** The real allocator, wired as `createPlugin` wires it: once in an agent, or afresh for each direct call. */
export class Node {
  readonly name: string;
  readonly plan: NodePlan;
  /** By UID: what the agent's watch has shown. It is as stale as can be, and never hears of a change. */
  readonly watchedPods = new Map<string, KubeObject>();
  watchedPools: Context['watchedPools'];
  readonly #wire: Wire;
  readonly #files: JournalFiles;
  readonly #attempts: number;
  readonly #installer: Process;
  readonly #running = new Set<Promise<unknown>>();
  #collecting: Promise<unknown> | undefined;
  #agent: Plugin | undefined;
  #agents = 0;
  #boots = 0;
  readonly #processes: Process[] = [];

  constructor(
    wire: Wire,
    name: string,
    plan: NodePlan,
    filesFor: (boot: () => string) => JournalFiles,
    attempts: number,
  ) {
    this.#wire = wire;
    this.name = name;
    this.plan = plan;
    this.#files = filesFor(() => `boot-${this.#boots}`);
    this.#attempts = attempts;
    this.#installer = new Process(wire, name, `${name}-installer`);
  }

  /** The CNI specification has the runtime keep GC, the one call without a turn, apart from every other. */
  async call<T>(call: Call<T>): Promise<Outcome<T>> {
    while (this.#collecting) await this.#collecting;
    const free = Promise.withResolvers<void>();
    const others = [...this.#running];
    this.#running.add(free.promise);
    if (call.turn === undefined) {
      this.#collecting = free.promise;
      await Promise.all(others);
    }
    return this.#run(call, () => {
      this.#running.delete(free.promise);
      if (call.turn === undefined) this.#collecting = undefined;
      free.resolve();
    });
  }

  /** For the installer's own work, which no runtime keeps apart from a GC. */
  runBesideCalls<T>(call: Call<T>): Promise<Outcome<T>> {
    return this.#run(call, () => {});
  }

  liveSandboxes(): LiveSandbox[] {
    return new Journal(this.#files, this.#installer.clock).live();
  }

  reboot(): void {
    this.#boots++;
    for (const process of this.#processes.splice(0)) process.kill(true);
  }

  #run<T>(call: Call<T>, leave: () => void): Promise<Outcome<T>> {
    const { name, turn, work, direct, giveUpMs } = call;
    const { scheduler } = this.#wire;
    const plugin = this.plan.agent && !direct ? this.#liveAgent() : this.#start(name);
    const { process, store, turns } = plugin;
    const answer = Promise.withResolvers<Outcome<T>>();
    let gone = false;
    const giveUp = () => {
      gone = true;
      if (plugin !== this.#agent) process.kill();
      answer.resolve({ ok: false, why: 'the runtime gave up' });
    };
    const cancel = giveUpMs === undefined ? undefined : scheduler.after(giveUpMs, giveUp);
    const budget = {
      deadlineMs: scheduler.nowMs + CALL_LIMIT_MS,
      attempts: this.#attempts,
      abandoned: () => gone,
    };
    const context = {
      store: store.within(budget),
      journal: new Journal(whileAlive(process, this.#files), process.clock),
      node: this.name,
      kubeconfig: '/kubeconfig',
      warn: () => {},
      watchedPods: plugin === this.#agent ? { find: ({ uid }) => this.watchedPods.get(uid) } : undefined,
      watchedPools: plugin === this.#agent ? this.watchedPools : undefined,
    };
    const run = () => (process.alive ? work(context) : new Promise<never>(() => {}));
    const outcome = (turn === undefined ? run() : turns.run(turn, run)).then(
      (value): Outcome<T> => ({ ok: true, value }),
      (error): Outcome<T> => {
        if (!(error instanceof CniError || error instanceof ApiError)) scheduler.fail('crash', error.stack);
        return { ok: false, why: error.message };
      },
    );
    void Promise.race([process.died.then(() => ({ ok: false, why: 'killed' }) as const), outcome]).then(
      (result) => {
        cancel?.();
        answer.resolve(result);
        call.ended?.();
        // Not at once: the runtime takes in the answer before it lists what a GC must keep.
        scheduler.after(0, leave);
      },
    );
    return answer.promise;
  }

  #liveAgent(): Plugin {
    if (!this.#agent?.process.alive) this.#agent = this.#start(`${this.name}-agent${++this.#agents}`);
    return this.#agent;
  }

  #start(name: string): Plugin {
    const process = new Process(this.#wire, this.name, name);
    this.#processes.push(process);
    const store = openStore(new Api(process.transport, process.clock), NAMESPACE, { remember: true });
    return { process, store, turns: new KeyedMutex() };
  }
}

interface Plugin {
  readonly process: Process;
  readonly store: Store;
  readonly turns: KeyedMutex;
}

const whileAlive = (process: Process, files: JournalFiles): JournalFiles => ({
  ...files,
  append: (name, line) => process.alive && files.append(name, line),
  retire: (name) => void (process.alive && files.retire(name)),
  discard: (name) => void (process.alive && files.discard(name)),
  link: (alias, name) => void (process.alive && files.link(alias, name)),
  unlink: (alias) => void (process.alive && files.unlink(alias)),
});
