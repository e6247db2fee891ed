import { once } from 'node:events';
import * as fs from 'node:fs';
import { connect, createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import {
  callPlugin,
  dist,
  eventually,
  freePort,
  freshNamespace,
  InstalledNode,
  installNode,
  networkConfig,
  parseMetrics,
  RESERVATIONS,
  ROOT,
  scratchDir,
  sumOf,
} from '../harness/index.ts';

const config = networkConfig({ range: '10.20.0.0/24' });
const POOL = '10.20.0.0-24';
const addressOf = (result) => result.json?.ips?.[0].address ?? expect.fail(result.stdout + result.stderr);
const entriesOf = async (ns, pool = POOL) => (await ns.find('ippools', pool))?.spec.allocations ?? {};

async function installWithMetrics(ns, env = {}) {
  const address = `127.0.0.1:${await freePort()}`;
  const node = await installNode(ns, { env: { WHEREABOUTS_METRICS_ADDRESS: address, ...env } });
  const scrape = async () => (await fetch(`http://${address}/metrics`)).text();
  const metric = async (name, labels = {}) =>
    sumOf(parseMetrics(await scrape()), `whereabouts_agent_${name}`, labels) ?? 0;
  const calls = (verb, result) => metric('calls_total', { verb, result });
  return Object.assign(node, { scrape, metric, calls });
}

/** A way to the API server on which new connections wait until the test opens it. */
async function closedGate(ns) {
  const { promise: opened, resolve: open } = Promise.withResolvers();
  const server = createServer(async (client) => {
    client.on('error', () => client.destroy());
    await opened;
    const upstream = connect(Number(new URL(ns.access.server).port), '127.0.0.1');
    client.pipe(upstream.on('error', () => client.destroy())).pipe(client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return { open, env: { KUBERNETES_SERVICE_PORT: String(server.address().port) } };
}

describe('two nodes share a range: many ADDs at once, then their DELs', () => {
  let ns, nodes;
  beforeAll(async () => {
    ns = await freshNamespace();
    nodes = [await installWithMetrics(ns), await installWithMetrics(ns)];
  });

  async function burst(count, call, meanwhile = async () => {}) {
    const all = (command) =>
      Promise.all(
        Array.from({ length: count }, (_, i) => call(nodes[i % 2], { command, config, pod: `pod-${i}` })),
      );
    const [added] = await Promise.all([all('ADD'), meanwhile()]);
    const told = added.map((result, i) => [addressOf(result).split(/[./]/)[3], `default/pod-${i}`]);
    const stored = Object.entries(await entriesOf(ns)).map(([offset, entry]) => [offset, entry.podref]);
    expect(stored.sort()).toEqual(told.sort());
    expect(await ns.list(RESERVATIONS)).toHaveLength(count);

    expect((await all('DEL')).filter((result) => result.exitCode !== 0)).toEqual([]);
    expect(await entriesOf(ns)).toEqual({});
    expect(await ns.list(RESERVATIONS)).toEqual([]);
  }

  test('through the agents', async () => {
    await burst(100, (node, call) => node.call(call));
    for (const node of nodes) {
      expect([await node.calls('ADD', 'ok'), await node.calls('DEL', 'ok')]).toEqual([50, 50]);
      expect(await node.metric('call_duration_seconds_count', { verb: 'ADD' })).toBe(50);
      expect(await node.metric('batch_size_sum')).toBeGreaterThan(await node.metric('batch_size_count'));
    }
  });

  test('with one agent killed in the middle', async () => {
    const before = await nodes[0].calls('ADD', 'ok');
    const reached = async () =>
      (await nodes[0].metric('calls_in_flight')) > 0 || (await nodes[0].calls('ADD', 'ok')) > before;
    await burst(
      100,
      (node, call) => node.call(call),
      () => eventually(reached, { intervalMs: 5 }).then(() => nodes[0].killAgent()),
    );
  });

  test('with the single file alone', async () => {
    await nodes[1].stop();
    // Each call is a Node.js process, and a few already race for the pool.
    await burst(20, (node, call) => callPlugin(node.directBinary, call));
  });
});

describe('one node', () => {
  const stateDir = join(scratchDir(), 'state');
  let ns, node;
  beforeAll(async () => {
    ns = await freshNamespace();
    node = await installWithMetrics(ns, { WHEREABOUTS_STATE_DIR: stateDir });
  });
  afterAll(() => node.stop());

  async function servedAs(result, call) {
    const before = await node.calls('ADD', result);
    const reply = await node.call(call);
    expect(await node.calls('ADD', result)).toBe(before + 1);
    return reply;
  }

  test('a config with a log file and the installed paths stays on the fast path', async () => {
    const logFile = join(scratchDir(), 'whereabouts.log');
    const usual = networkConfig({
      range: '10.21.0.0/24',
      log_file: logFile,
      log_level: 'debug',
      configuration_path: node.flatFile,
      kubernetes: { kubeconfig: node.kubeconfig },
    });
    expect(addressOf(await servedAs('ok', { config: usual, pod: 'logged' }))).toBe('10.21.0.1/24');
    expect(fs.readFileSync(logFile, 'utf8')).toContain('10.21.0.1');
    expect(fs.readdirSync(stateDir)).not.toEqual([]);
    expect(fs.existsSync(join(dirname(node.flatFile), 'attachments'))).toBe(false);
  });

  test("a kubeconfig or flat file that is not the installer's is left to the single file", async () => {
    const other = await freshNamespace();
    const flatFile = join(scratchDir(), 'own.conf');
    const kubernetes = { kubeconfig: other.kubeconfig };
    fs.writeFileSync(flatFile, JSON.stringify({ kubernetes }));
    for (const [pod, keys] of Object.entries({ a: { kubernetes }, b: { configuration_path: flatFile } })) {
      addressOf(
        await servedAs('declined', { config: networkConfig({ range: '10.20.0.0/24', ...keys }), pod }),
      );
    }
    expect(Object.keys(await entriesOf(other))).toEqual(['1', '2']);
    expect(await entriesOf(ns)).toEqual({});
  });

  test.each([
    ['not JSON', '{'],
    ['a bad range', networkConfig({ range: '10.20.0.0/99' })],
    ['a request beyond the limit of the socket', networkConfig({ padding: 'x'.repeat(5 << 20) })],
  ])('%s gets the same error as from the single file', async (_, bad) => {
    const direct = await callPlugin(node.directBinary, { config: bad, pod: 'bad' });
    const relayed = await node.call({ config: bad, pod: 'bad' });
    expect([relayed.exitCode, relayed.json.code]).toEqual([1, direct.json.code]);
    expect(relayed.json.msg.replace(/\d{7}/g, 'N')).toBe(direct.json.msg.replace(/\d{7}/g, 'N'));
  });

  test('a frozen agent means code 11, and does not do the work when it thaws', async () => {
    node.daemon.signal('SIGSTOP');
    const { json } = await node.call({ config, pod: 'frozen', env: { WHEREABOUTS_RELAY_TIMEOUT_MS: '500' } });
    node.daemon.signal('SIGCONT');
    expect(json).toMatchObject({ code: 11, msg: expect.stringContaining('did not answer') });
    await eventually(async () => (await node.calls('ADD', 'abandoned')) === 1);
    expect(await entriesOf(ns)).toEqual({});
  });

  test('the manual lists exactly the metrics that are served', async () => {
    const names = (text) => new Set(text.match(/(?<=TYPE |`)whereabouts_agent_\w+/g));
    expect(names(fs.readFileSync(join(ROOT, 'docs/reference/metrics.md'), 'utf8'))).toEqual(
      names(await node.scrape()),
    );
  });
});

test('SIGTERM finishes the calls in hand, and leaves the node able to serve', async () => {
  const ns = await freshNamespace();
  const gate = await closedGate(ns);
  await using node = await installWithMetrics(ns, gate.env);
  fs.renameSync(node.directBinary, `${node.directBinary}.away`);
  const inHand = ['a', 'b', 'c'].map((pod) => node.call({ config, pod }));
  await eventually(async () => (await node.metric('calls_in_flight')) === 3);
  const exited = node.stop();
  await eventually(() => node.logs.some((line) => line.msg === 'stopping'));
  gate.open();
  expect(new Set((await Promise.all(inHand)).map(addressOf)).size).toBe(3);
  expect(await exited).toBe(0);

  fs.renameSync(`${node.directBinary}.away`, node.directBinary);
  expect(addressOf(await node.call({ config, pod: 'd' }))).toBe('10.20.0.4/24');
});

test('no call fails while the node is taken over, upgraded, and has its agent turned off and on', async () => {
  const ns = await freshNamespace();
  await using node = new InstalledNode(ns);
  // As a Go installer leaves a node: one binary and a flat file, which the network names.
  const flatFile = { datastore: 'kubernetes', kubernetes: { kubeconfig: node.kubeconfig } };
  fs.mkdirSync(dirname(node.flatFile));
  fs.writeFileSync(node.flatFile, JSON.stringify(flatFile));
  fs.copyFileSync(ns.kubeconfig, node.kubeconfig);
  fs.symlinkSync(dist('whereabouts'), node.binary);
  const network = networkConfig({ range: '10.20.0.0/16', configuration_path: node.flatFile });

  const nextRelease = scratchDir();
  for (const name of ['whereabouts', 'whereabouts-relay']) {
    fs.copyFileSync(dist(name), join(nextRelease, name));
    fs.appendFileSync(join(nextRelease, name), 'next');
  }

  const results = [];
  let installing = true;
  const callers = ['a', 'b'].map(async (caller) => {
    for (let i = 0; installing; i++)
      results.push(await node.call({ config: network, pod: `${caller}-${i}` }));
  });
  try {
    await node.start();
    for (const env of [
      { CNI_BIN_SRC: join(nextRelease, 'whereabouts') },
      { WHEREABOUTS_AGENT: 'false' },
      {},
    ]) {
      await node.restart(env);
      const before = results.length;
      await eventually(() => results.length > before + 2);
    }
  } finally {
    installing = false;
    await Promise.all(callers);
  }
  expect(new Set(results.map(addressOf)).size).toBe(results.length);
  expect(Object.keys(await entriesOf(ns, '10.20.0.0-16'))).toHaveLength(results.length);
});
