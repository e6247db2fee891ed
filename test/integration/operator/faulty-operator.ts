// The operator from its source, with the controllers named in CONTROLLERS: its own, and these, which fail.
import { setTimeout as sleep } from 'node:timers/promises';
import { CONTROLLERS } from '../../../operator/controllers/index.ts';
import { commandLine } from '../../../operator/flags.ts';
import { runReplica } from '../../../operator/replica.ts';
import type { Controller } from '../../../operator/runtime/controller.ts';
import { repeat } from '../../../operator/runtime/repeat.ts';

const fail = (): never => {
  throw new Error('on purpose');
};

const FAULTS: Record<string, Controller<'nodes'>['start']> = {
  throws: fail,
  rejects: () => sleep(1).then(fail),
  timer: () => void setTimeout(fail, 1),
  microtask: () => queueMicrotask(fail),
  loop: ({ signal }) => void repeat(signal, () => sleep(1).then(fail)),
  handler: (_, { nodes }) => nodes.onChange(({ key }) => key === 'poison' && fail()),
  async_handler: (_, { nodes }) => nodes.onChange(async ({ key }) => key === 'poison' && fail()),
  collect: ({ metrics }) => metrics.collected('test_broken', 'Throws.', 'label', fail),
  // It wakes up once it has been given up, and takes what its next run will want.
  async hangs({ signal, metrics, queue }) {
    await new Promise((resolve) => signal.addEventListener('abort', resolve));
    metrics.gauge('test_hangs_run', 'Too late.');
    queue('hangs', async () => {});
  },
  abort_listener({ signal }) {
    signal.addEventListener('abort', fail);
    fail();
  },
};

/** Has a metric, a queue and a cache handler, and then a fault in each of its first runs. */
function faulty(name: string, fault: Controller<'nodes'>['start']): Controller<'nodes'> {
  let runs = 0;
  return {
    name,
    caches: ['nodes'],
    start(context, caches) {
      const run = ++runs;
      context.metrics.gauge(`test_${name}_run`, 'Which run this is.').set(run);
      const queue = context.queue(name, async (key) => context.log.info({ by: name, run, key }, 'worked'));
      caches.nodes.onChange(({ key }) => {
        context.log.info({ by: name, run, key }, 'heard');
        queue.add(key);
      });
      if (run <= (name === 'hangs' ? 1 : 2)) return fault(context, caches);
    },
  };
}

const stuck: Controller = {
  name: 'stuck',
  caches: [],
  start: ({ log }) => new Promise(() => log.info('stuck')),
};

process.on('SIGUSR2', fail);
const all = [...CONTROLLERS, stuck, ...Object.entries(FAULTS).map(([name, fault]) => faulty(name, fault))];
const chosen = all.filter(({ name }) => process.env.CONTROLLERS!.split(',').includes(name));
void commandLine((flags) => runReplica(flags, chosen)).parseAsync();
