import { pino } from 'pino';
import { Registry } from 'prom-client';
import { expect, test } from 'vitest';
import { PODS } from '../../lib/records/pod.ts';
import { CACHES } from '../../operator/caches.ts';
import { cacheFactory } from '../../operator/runtime/cache-factory.ts';
import { contextFactory } from '../../operator/runtime/context.ts';
import { Scope } from '../../operator/runtime/scope.ts';

test('no two watches or queues can share a metric label', () => {
  const runtime = {
    flags: { reconcileIntervalMs: 1000 },
    registry: new Registry(),
    log: pino({ enabled: false }),
  };
  // A term that is over, so that nothing is sent.
  const cacheFor = cacheFactory(runtime, new Scope({ signal: AbortSignal.abort(), holds: () => false }), {});
  const spec = { resource: PODS, transform: () => true };
  const cache = cacheFor(spec);
  expect(cacheFor(spec)).toBe(cache);
  expect(() => cacheFor({ ...spec })).toThrow('two caches are labelled pods');

  const term = new Scope({ signal: new AbortController().signal, holds: () => true });
  const context = contextFactory(runtime, term)(new Scope(term));
  context.queue('sweep', async () => {});
  expect(() => context.queue('sweep', async () => {})).toThrow('two queues are labelled sweep');
});

test('the catalogue has each kind once, under the label that its metrics have always had', () => {
  expect(
    Object.values(CACHES)
      .map(({ resource }) => resource.plural)
      .sort(),
  ).toEqual([
    'addresspools',
    'ipamclaims',
    'ippools',
    'network-attachment-definitions',
    'nodes',
    'nodeslicepools',
    'overlappingrangeipreservations',
    'pods',
    'statefulsets',
  ]);
});
