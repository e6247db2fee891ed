// The programs reach the API server wherever kubectl does.
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import {
  type ControlPlane,
  type Env,
  eventually,
  findTool,
  installNode,
  type Json,
  Namespace,
  networkConfig,
  run,
  scratchDir,
  startControlPlane,
  startOperator,
} from '../harness/index.ts';
import { startTunnels } from '../harness/tunnels.ts';
import { runCtl, storePool } from './ctl/ctl.ts';
import { directNetwork, failure } from './direct-network.ts';

const range = '10.0.0.0/24';

function saved(text: string) {
  const path = join(scratchDir(), 'file');
  writeFileSync(path, text);
  return path;
}

/** The namespace's kubeconfig, with these keys laid over its cluster's. */
function kubeconfigWith(ns: Namespace, cluster: Json) {
  const config = parse(readFileSync(ns.kubeconfig, 'utf8'));
  Object.assign(config.clusters[0].cluster, cluster);
  return saved(JSON.stringify(config));
}

/** Linux takes this address for the machine itself, but the rules for proxies do not count it as loopback. */
const seeminglyRemote = (ns: Namespace) => ({
  server: ns.access.server.replace('127.0.0.1', '0.0.0.0'),
  'tls-server-name': 'localhost',
});

const check = (KUBECONFIG: string, env: Env = {}) => runCtl(['check'], { env: { KUBECONFIG, ...env } });
const kubectl = async (KUBECONFIG: string, env: Env = {}) =>
  run(await findTool('kubectl'), ['get', '--raw=/version'], {
    env: { HOME: scratchDir(), KUBECONFIG, ...env },
  });
const SUCCESS = { exitCode: 0 };

let own: ControlPlane;
beforeAll(async () => void (own = await startControlPlane({ intermediate: true })));
afterAll(() => own.stop());
const freshNamespace = () => own.cluster.createNamespace();

describe('a cluster whose authority is an intermediate', () => {
  const withoutRoot = ({ access, name }: Namespace) =>
    new Namespace({ ...access, ca: access.ca.split(/(?=-----BEGIN)/)[0] }, name);

  test('serves the agent, the single file and the command line', async () => {
    const net = await directNetwork({ range }, { cluster: own.cluster });
    const { kubeconfig } = withoutRoot(net.ns);
    expect(await kubectl(kubeconfig)).toMatchObject(SUCCESS);
    expect(await check(kubeconfig)).toMatchObject(SUCCESS);
    expect(await net.add('a', { config: net.configWith({ kubernetes: { kubeconfig } }) })).toEqual([
      '10.0.0.1/24',
    ]);
    await using node = await installNode(withoutRoot(net.ns));
    const config = networkConfig({ range, configuration_path: node.flatFile });
    const { json } = await node.call({ pod: await net.ns.createPod('b', { node: node.name }), config });
    expect(json).toMatchObject({ ips: [{ address: '10.0.0.2/24' }] });
  });

  test("serves the operator's watches, also through a SOCKS proxy", async () => {
    const ns = await freshNamespace();
    await using proxy = await startTunnels('socks5');
    // Only the proxy, which dials 127.0.0.1 whatever it is asked for, finds a server there.
    const server = ns.access.server.replace('127.0.0.1', '127.0.0.2');
    const kubeconfig = kubeconfigWith(withoutRoot(ns), {
      server,
      'tls-server-name': 'localhost',
      'proxy-url': proxy.url,
    });
    await using operator = await startOperator(ns, { 'reconcile-interval': '1h' }, { kubeconfig });
    for (const name of ['10.1.0.0', '10.2.0.0']) {
      await storePool(ns, `${name}-24`, `${name}/24`, {});
      await eventually(async () => expect((await ns.get('ippools', `${name}-24`)).status?.usedIPs).toBe(0));
    }
    expect(operator.daemon.output).not.toContain('the watch broke');
  });
});

test.each([
  ['http', 'HTTPS_PROXY', '', true],
  ['socks5', 'https_proxy', '10.0.0.0/8,.example.test', true],
  ['http', 'HTTPS_PROXY', '10.0.0.0/8, 0.0.0.0/8', false],
  ['http', 'HTTP_PROXY', '', false],
])(
  'a %s proxy in %s with NO_PROXY=%j is used as by kubectl: %s',
  async (scheme, variable, NO_PROXY, used) => {
    const ns = await freshNamespace();
    for (const program of [kubectl, check]) {
      await using proxy = await startTunnels(scheme);
      const env = { [variable]: proxy.url, NO_PROXY };
      expect(await program(kubeconfigWith(ns, seeminglyRemote(ns)), env)).toMatchObject(SUCCESS);
      expect(proxy.targets.length > 0).toBe(used);
    }
  },
);

test('a proxy-url comes before the variables, and holds for loopback too', async () => {
  const ns = await freshNamespace();
  for (const program of [kubectl, check]) {
    await using proxy = await startTunnels('socks5');
    const kubeconfig = kubeconfigWith(ns, { 'proxy-url': proxy.url });
    expect(await program(kubeconfig, { NO_PROXY: '*' })).toMatchObject(SUCCESS);
    expect(proxy.targets).toContain(new URL(ns.access.server).host);
  }
});

test("the plugin ignores the runtime's proxy variables, and never passes over a proxy-url", async () => {
  const net = await directNetwork({ range }, { cluster: own.cluster });
  await using proxy = await startTunnels('socks5');
  await using runtimes = await startTunnels('http');
  const add = (pod: string, cluster: Json) =>
    net.call('ADD', pod, {
      config: net.configWith({ kubernetes: { kubeconfig: kubeconfigWith(net.ns, cluster) } }),
      env: { HTTPS_PROXY: runtimes.url, https_proxy: runtimes.url, NODE_USE_ENV_PROXY: '1' },
    });
  expect(await add('a', seeminglyRemote(net.ns))).toMatchObject({ exitCode: 0 });
  expect(await add('b', { 'proxy-url': proxy.url })).toMatchObject({ exitCode: 0 });
  expect(runtimes.targets).toEqual([]);
  expect(proxy.targets).not.toEqual([]);
  expect(await add('c', { 'proxy-url': proxy.url.replace('socks5', 'socks4') })).toMatchObject(
    failure(7, 'its proxy-url is not an http://, https:// or socks5:// URL'),
  );
});

test("without an authority in the kubeconfig, the system's store counts", async () => {
  const net = await directNetwork({ range }, { cluster: own.cluster });
  const kubeconfig = kubeconfigWith(net.ns, { 'certificate-authority-data': undefined });
  const file = saved(net.ns.access.ca);
  for (const program of [kubectl, check]) {
    expect((await program(kubeconfig)).stderr).toContain('certificate');
    expect(await program(kubeconfig, { SSL_CERT_FILE: file })).toMatchObject(SUCCESS);
    expect(await program(kubeconfig, { SSL_CERT_DIR: join(file, '..') })).toMatchObject(SUCCESS);
  }
  const config = net.configWith({ kubernetes: { kubeconfig } });
  expect(await net.add('a', { config, env: { SSL_CERT_FILE: file } })).toEqual(['10.0.0.1/24']);
});

// Last, because every check reads these pods.
test('a 10 MB page of pods comes over a link of 4 Mbit/s', async () => {
  const ns = await freshNamespace();
  for (let count = 0; count < 50; count++)
    await ns.createPod(`pod-${count}`, { annotations: { padding: 'some text '.repeat(20_000) } });
  const link = createServer((client) => {
    const upstream = connect(Number(new URL(ns.access.server).port), '127.0.0.1');
    async function* throttle(chunks: AsyncIterable<Buffer>) {
      for await (const chunk of chunks) yield await sleep(chunk.length / 500, chunk);
    }
    pipeline(client.pipe(upstream), throttle, client).catch(() => {});
  });
  await once(link.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void link.close());
  const server = `https://127.0.0.1:${(link.address() as AddressInfo).port}`;
  expect(await check(kubeconfigWith(ns, { server }))).toMatchObject(SUCCESS);
});
