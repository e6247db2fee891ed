import { pino } from 'pino';
import { Registry } from 'prom-client';
import { expect, test } from 'vitest';
import { PODS } from '../../lib/records/pod.ts';
import { createContext } from '../../operator/runtime/context.ts';

test('no two watches or queues can share a metric label', () => {
  // A term that is over, so that nothing is sent.
  const context = createContext({
    flags: { reconcileIntervalMs: 1000 },
    registry: new Registry(),
    log: pino({ enabled: false }),
    term: { signal: AbortSignal.abort(), holds: () => false },
  });
  const spec = { resource: PODS, trim: () => true };
  const cache = context.cache(spec);
  expect(context.cache(spec)).toBe(cache);
  expect(() => context.cache({ ...spec })).toThrow('two caches are labelled pods');
  expect(context.cache({ ...spec, label: 'pod-names' })).not.toBe(cache);
  context.queue('sweep', async () => {});
  expect(() => context.queue('sweep', async () => {})).toThrow('two queues are labelled sweep');
});
