import { setMaxListeners } from 'node:events';
import { keepMemorySmall } from '../lib/heap.ts';
import { createLogger } from '../lib/log.ts';
import { messageOf } from '../lib/unknown.ts';
import { commandLine } from './flags.ts';
import { runOperator } from './operator.ts';

void commandLine(async (flags) => {
  keepMemorySmall();
  const log = createLogger('whereabouts-operator', flags.logLevel);
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, () => stop.abort());
  try {
    await runOperator(flags, log, stop.signal);
    log.info('stopped');
    process.exit(0);
  } catch (error) {
    log.error(messageOf(error));
    process.exit(1);
  }
}).parseAsync();
