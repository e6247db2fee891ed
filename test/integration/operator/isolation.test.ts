import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  type ControlPlane,
  eventually,
  type Namespace,
  type Operator,
  startControlPlane,
  startOperator,
} from '../../harness/index.ts';
import { ALL_CRDS, EMPTY, expectHeld, sweptNetwork } from '../swept-network.ts';
import { slicedNetwork } from './sliced-network.ts';

const FAULTS = [
  'throws',
  'rejects',
  'timer',
  'microtask',
  'loop',
  'handler',
  'async_handler',
  'collect',
  'abort_listener',
  'hangs',
];
const FLAGS = {
  'webhook-port': 0,
  'reconcile-interval': '1s',
  'leader-elect-lease-duration': '1h',
  'leader-elect-renew-deadline': '30m',
};

let plane: ControlPlane;
beforeAll(async () => {
  plane = await startControlPlane({ crds: ALL_CRDS });
});
afterAll(() => plane.stop());

const start = (ns: Namespace, controllers: string[]) =>
  startOperator(ns, FLAGS, {
    command: [process.execPath, join(import.meta.dirname, 'faulty-operator.ts')],
    env: { CONTROLLERS: controllers.join() },
  });

describe('among controllers that fail', () => {
  let net: Awaited<ReturnType<typeof sweptNetwork>>;
  let operator: Operator;
  const up = (controller: string) => operator.metric('whereabouts_controller_up', { controller });
  const failures = (controller: string) =>
    operator.metric('whereabouts_controller_failures_total', { controller });

  beforeAll(async () => {
    net = await sweptNetwork(plane.cluster);
    await net.run('web');
    operator = await start(net.ns, ['cleanup', 'slices', 'stuck', ...FAULTS]);
    await eventually(async () => (await up('handler')) === 1);
    await net.ns.create('nodes', { metadata: { name: 'poison' } });
  });
  afterAll(() => operator.stop());

  test('addresses are freed and slices assigned', async () => {
    await net.ns.request('DELETE', `/api/v1/namespaces/${net.ns.name}/pods/web?gracePeriodSeconds=0`);
    await expectHeld(net, EMPTY);
    const sliced = slicedNetwork(net.ns, net.ns, { range: '10.0.0.0/16', node_slice_size: '/24' });
    await sliced.define();
    await sliced.assigns('poison 10.0.0.0/24');
  });

  test('one that is stuck in starting is not up', async () => {
    await eventually(() => operator.logs.some(({ msg }) => msg === 'stuck'));
    expect(await up('stuck')).toBe(0);
  });

  test.each(FAULTS)('%s: each failure is reported, and only the last run is left', async (name) => {
    const [count, error] = name === 'hangs' ? [1, 'it did not start within 30000 ms'] : [2, 'on purpose'];
    const run = count + 1;
    await eventually(async () => (await operator.metric(`test_${name}_run`)) === run);
    expect([await up(name), await failures(name)]).toEqual([1, count]);

    const messages = Array(count).fill(`controller ${name} failed: ${error}`);
    await eventually(async () => {
      const logged = operator.logs.filter(
        ({ level, controller }) => level === 'error' && controller === name,
      );
      expect(logged.map(({ msg }) => msg)).toEqual(messages);
      const fieldSelector = 'involvedObject.kind=Lease,reason=ControllerFailed,type=Warning';
      const events = (await net.ns.list('events', { fieldSelector })).map(({ message }) => message);
      expect(events.filter((message) => message.startsWith(`controller ${name} `))).toEqual(messages);
    });

    const node = `for-${name.replace('_', '-')}`;
    await net.ns.create('nodes', { metadata: { name: node } });
    const reactions = () => operator.logs.filter(({ by, key }) => by === name && key === node);
    await eventually(() => reactions().some(({ msg }) => msg === 'worked'));
    expect(reactions()).toMatchObject([
      { msg: 'heard', run },
      { msg: 'worked', run },
    ]);
  });

  test('the others never stopped, and /metrics has each metric once', async () => {
    for (const name of ['cleanup', 'slices']) expect([await up(name), await failures(name)]).toEqual([1, 0]);
    const names = (await operator.metricsText()).match(/^# TYPE \w+/gm)!;
    expect(names).toEqual([...new Set(names)]);
    expect(names).not.toContain('# TYPE test_broken');
    expect(await operator.stop()).toBe(0);
  });
});

test('the scrape in which a metric throws is answered', async () => {
  await using operator = await start(await plane.cluster.createNamespace(), ['collect']);
  // Only a scrape makes it fail, so a failure means that one of these has met the fault.
  const pages: string[] = [];
  await eventually(async () => {
    pages.push(await operator.metricsText());
    return operator.logs.some(({ controller }) => controller === 'collect');
  });
  expect(pages.filter((page) => !page.includes('whereabouts_operator_leader'))).toEqual([]);
});

test("only declared caches start, and an error that is no controller's ends the process", async () => {
  const operator = await start(await plane.cluster.createNamespace(), ['timer']);
  await eventually(async () => (await operator.metric('test_timer_run')) === 3);
  const watches = (await operator.metrics()).filter(({ name }) => name.includes('watch_last_contact'));
  expect(watches.map(({ labels }) => labels.resource)).toEqual(['nodes']);
  expect(await operator.daemon.stop('SIGUSR2')).toBe(1);
  expect(operator.logs.at(-1)).toMatchObject({ level: 'error', msg: 'on purpose' });
});
