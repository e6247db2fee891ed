import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { VARIABLES } from '../../install-cni/settings.ts';
import { VERSION } from '../../lib/version.ts';
import { AccountFolder } from '../harness/installed-node.ts';
import {
  callPlugin,
  Daemon,
  dist,
  eventually,
  freshNamespace,
  InstalledNode,
  installNode,
  networkConfig,
  output,
  ROOT,
  run,
  scratchDir,
} from '../harness/index.ts';

const config = networkConfig({ range: '10.20.0.0/24' });
const read = (path) => fs.readFileSync(path, 'utf8');
const modeOf = (path) => (fs.statSync(path).mode & 0o777).toString(8);
const sizeOf = (path) => fs.statSync(path).size;
const installOnce = (node, env = {}) =>
  run(dist('install-cni'), [], { env: { ...node.env, SLEEP: 'false', ...env } });
const check = (node) => run(dist('install-cni'), ['check'], { env: node.env });

/** A stand-in for the 100 MB plugin, for tests that never call it. */
function smallSource() {
  const path = join(scratchDir(), 'whereabouts');
  fs.writeFileSync(path, '#!/bin/sh\n');
  return path;
}

let ns;
beforeAll(async () => {
  ns = await freshNamespace();
});
const smallNode = (env = {}) => new InstalledNode(ns, { env: { CNI_BIN_SRC: smallSource(), ...env } });

test('an installed node has the files that the Go installers write, the relay and a private socket', async () => {
  await using node = await installNode(ns);
  const dir = dirname(node.flatFile);
  const modes = (folder) =>
    Object.fromEntries(fs.readdirSync(folder).map((name) => [name, modeOf(join(folder, name))]));
  expect(modeOf(dir)).toBe('755');
  expect(modes(dir)).toEqual({
    'whereabouts.kubeconfig': '600',
    'whereabouts.conf': '600',
    nodename: '600',
    'agent.sock': '600',
  });
  expect(modes(node.binDir)).toEqual({
    whereabouts: '755',
    'whereabouts-direct': '755',
    'whereabouts.dir': '644',
  });
  expect(sizeOf(node.binary)).toBe(sizeOf(dist('whereabouts-relay')));
  expect(read(join(dir, 'nodename'))).toBe(node.name);
  expect(JSON.parse(read(node.flatFile))).toEqual({
    datastore: 'kubernetes',
    configuration_path: dir,
    kubernetes: { kubeconfig: node.kubeconfig },
  });
  const authority = Buffer.from(ns.access.ca).toString('base64');
  expect(parse(read(node.kubeconfig))).toEqual({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [
      { name: 'local', cluster: { server: ns.access.server, 'certificate-authority-data': authority } },
    ],
    users: [{ name: 'whereabouts', user: { token: ns.access.token } }],
    contexts: [
      { name: 'whereabouts-context', context: { cluster: 'local', user: 'whereabouts', namespace: ns.name } },
    ],
    'current-context': 'whereabouts-context',
  });

  expect(await check(node)).toMatchObject({ exitCode: 0 });
  expect(await node.stop()).toBe(0);
  expect(await check(node)).toMatchObject({ exitCode: 1, stderr: expect.stringContaining('agent') });

  // A restart copies nothing that is already there.
  const inodes = () => [node.binary, node.directBinary, node.flatFile].map((path) => fs.statSync(path).ino);
  const before = inodes();
  await node.start();
  expect(inodes()).toEqual(before);
  fs.rmSync(node.directBinary);
  expect(await check(node)).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining(node.directBinary),
  });
});

test("k3s's directory needs no path in the network, even where the socket's path is too long for its address", async () => {
  const confDir = join(scratchDir(), 'x'.repeat(80), 'var/lib/rancher/k3s/agent/etc/cni/net.d');
  await using node = await installNode(await freshNamespace(), { env: { CNI_CONF_DIR: confDir } });
  expect((await callPlugin(node.directBinary, { config, pod: 'a' })).json.ips[0].address).toBe(
    '10.20.0.1/24',
  );
  expect((await check(node)).exitCode).toBe(0);
  const moved = join(node.binDir, 'moved');
  fs.renameSync(node.directBinary, moved);
  expect((await node.call({ config, pod: 'b' })).json.ips[0].address).toBe('10.20.0.2/24');

  fs.rmSync(join(confDir, 'whereabouts.d/whereabouts.conf'));
  const { json } = await callPlugin(moved, { config, pod: 'c' });
  expect(json.code).toBe(7);
  expect(json.msg).toContain(join(confDir, 'whereabouts.d/whereabouts.conf'));
  expect(json.msg).toContain('/etc/cni/net.d/whereabouts.d/whereabouts.conf');
});

test("upstream's variables are honoured", async () => {
  await using node = smallNode({
    KUBECONFIG_MODE: '640',
    WHEREABOUTS_RECONCILER_CRON: '*/5 * * * *',
    SKIP_TLS_VERIFY: 'true',
    KUBE_CA_FILE: '/no/such/file',
    KUBERNETES_SERVICE_HOST: 'fd00:10::1',
    KUBERNETES_SERVICE_PORT: '443',
    NODENAME: undefined,
  });
  const { exitCode, stdout } = await installOnce(node);
  expect(exitCode).toBe(0);
  expect(stdout).toContain('NODENAME is not set');
  expect(fs.readdirSync(dirname(node.flatFile)).sort()).toEqual([
    'whereabouts.conf',
    'whereabouts.kubeconfig',
  ]);
  expect([node.flatFile, node.kubeconfig].map(modeOf)).toEqual(['640', '640']);
  expect(JSON.parse(read(node.flatFile)).reconciler_cron_expression).toBe('*/5 * * * *');
  expect(parse(read(node.kubeconfig)).clusters[0].cluster).toEqual({
    server: 'https://[fd00:10::1]:443',
    'insecure-skip-tls-verify': true,
  });
});

test('without a relay the single file is the plugin, and a changed one of the same size is copied', async () => {
  await using node = smallNode();
  await node.start();
  expect(node.logs).toContainEqual(
    expect.objectContaining({ level: 'warn', msg: expect.stringContaining('no relay') }),
  );
  expect(node.logs).toContainEqual(expect.objectContaining({ msg: 'ready', agent: false }));
  expect((await check(node)).exitCode).toBe(0);
  fs.writeFileSync(node.env.CNI_BIN_SRC, '#!/bin/v2\n');
  await node.restart();
  expect([node.binary, node.directBinary].map(read)).toEqual(['#!/bin/v2\n', '#!/bin/v2\n']);
  expect(await node.daemon.stop('SIGINT')).toBe(0);
});

test.each([
  [{ CNI_BIN_DIR: '/no/such/dir' }, 'CNI_BIN_DIR "/no/such/dir" is not a directory'],
  [{ CNI_BIN_SRC: '/no/such/file' }, 'CNI_BIN_SRC "/no/such/file"'],
  [{ SERVICE_ACCOUNT_PATH: '/no/such/dir' }, 'cannot read /no/such/dir/token'],
  [{ KUBE_CA_FILE: '/dev/null' }, '/dev/null is empty (set KUBE_CA_FILE'],
  [{ KUBERNETES_SERVICE_PORT: undefined }, 'KUBERNETES_SERVICE_PORT is not set'],
])('%j ends the installer with a reason, before it writes anything', async (env, reason) => {
  await using node = smallNode();
  const { exitCode, stdout } = await installOnce(node, env);
  expect(exitCode).toBe(1);
  expect(JSON.parse(stdout)).toMatchObject({ level: 'error', msg: expect.stringContaining(reason) });
  expect([...fs.readdirSync(node.confDir), ...fs.readdirSync(node.binDir)]).toEqual([]);
});

test("a killed installer's leftovers go, and a running one's stay", async () => {
  await using node = smallNode();
  for (const name of ['.wb-00aa11', '.wb-22bb33', 'bridge']) fs.writeFileSync(join(node.binDir, name), '');
  for (const name of ['.wb-00aa11', 'bridge']) fs.utimesSync(join(node.binDir, name), 0, 0);
  await installOnce(node);
  expect(fs.readdirSync(node.binDir).filter((name) => !name.startsWith('whereabouts'))).toEqual([
    '.wb-22bb33',
    'bridge',
  ]);
});

describe("an administrator's flat file", () => {
  async function installOver(text) {
    const node = smallNode();
    fs.mkdirSync(dirname(node.flatFile));
    fs.writeFileSync(node.flatFile, text);
    return { node, ...(await installOnce(node)) };
  }

  test('keeps its own keys, however it was saved', async () => {
    const { node } = await installOver(
      '\uFEFF{"log_level": "debug",\r\n"Configuration_Path": "/old", "Kubernetes": {"KubeConfig": "/old", "x": [1]}}',
    );
    expect(JSON.parse(read(node.flatFile))).toEqual({
      datastore: 'kubernetes',
      configuration_path: dirname(node.flatFile),
      kubernetes: { kubeconfig: node.kubeconfig, x: [1] },
      log_level: 'debug',
    });
  });

  test.each(['{"log_level": "debug",}', '[]'])('is saved aside when it is broken: %s', async (text) => {
    const { node, stdout } = await installOver(text);
    const { saved } = JSON.parse(stdout.split('\n').find((line) => line.includes('"warn"')));
    expect(read(saved)).toBe(text);
    expect(JSON.parse(read(node.flatFile)).kubernetes.kubeconfig).toBe(node.kubeconfig);
  });
});

describe('credentials', () => {
  const rules = [{ apiGroups: ['whereabouts.cni.cncf.io'], resources: ['*'], verbs: ['*'] }];
  const tokenIn = (node) => parse(read(node.kubeconfig)).users[0].user.token;

  test("the agent follows kubelet's swaps of the token, says what is refused, and never logs one", async () => {
    const own = await freshNamespace();
    const [allowed, powerless] = [
      await own.createServiceAccount({ rules }),
      await own.createServiceAccount(),
    ];
    await using node = await installNode(own, { account: allowed });
    fs.rmSync(node.directBinary);
    const verbose = networkConfig({ range: '10.20.0.0/24', log_level: 'debug' });
    let printed = '';
    async function addWith(token) {
      await node.rotateToken(token);
      await eventually(() => tokenIn(node) === token, { intervalMs: 10 });
      const result = await node.call({ config: verbose, pod: 'a' });
      printed += result.stdout + result.stderr;
      return result.json;
    }

    expect((await addWith(allowed.token)).ips).toHaveLength(1);
    expect((await addWith('not "a" token: #1')).msg).toMatch(/refused the credentials.*installer/);
    expect((await addWith(powerless.token)).msg).toMatch(/ippools.*RBAC/);
    const renewed = await own.createToken(allowed.name);
    expect((await addWith(renewed)).ips).toHaveLength(1);

    await node.stop();
    expect(node.logs).toHaveLength(node.daemon.output.trim().split('\n').length);
    for (const secret of [allowed.token, powerless.token, renewed, 'token: #1']) {
      expect(node.daemon.output + printed).not.toContain(secret);
    }
  });

  test('a new CA is taken up, and a missing or empty file never replaces a good one', async () => {
    await using node = smallNode();
    await node.start();
    const authority = () =>
      atob(parse(read(node.kubeconfig)).clusters[0].cluster['certificate-authority-data']);
    node.accountFolder.update({ token: '\n', 'ca.crt': 'second' });
    await eventually(() => authority() === 'second');
    expect(tokenIn(node)).toBe(ns.access.token);

    fs.rmSync(join(node.accountFolder.path, 'ca.crt'));
    node.accountFolder.update({ token: 'third\n' });
    await eventually(() => tokenIn(node) === 'third');
    expect(authority()).toBe('second');
    expect(node.daemon.output).toContain('keeping the last good credentials');
  });

  test('with no namespace given, the records are in kube-system', async () => {
    await using node = await installNode(ns, { env: { WHEREABOUTS_NAMESPACE: undefined } });
    expect(read(node.kubeconfig)).not.toContain('namespace');
    const named = networkConfig({ range: '10.20.0.0/24', network_name: node.name });
    await node.call({ config: named, pod: 'a' });
    await callPlugin(node.directBinary, { config: named, pod: 'b' });
    const system = await ns.cluster.createNamespace('kube-system');
    const pool = await system.get('ippools', `${node.name}-10.20.0.0-24`);
    expect(Object.keys(pool.spec.allocations)).toEqual(['1', '2']);
  });
});

test('of two installers on one node the newer serves, and either may stop first', async () => {
  await using node = await installNode(await freshNamespace());
  const newerAccount = join(scratchDir(), 'token');
  fs.writeFileSync(newerAccount, 'newer');
  const tokenIn = () => parse(read(node.kubeconfig)).users[0].user.token;
  async function startNewer(env = {}) {
    const daemon = new Daemon(dist('install-cni'), [], { ...node.env, ...env });
    await daemon.until(() => daemon.logs.some((line) => line.msg === 'ready'));
    return daemon;
  }

  const rolledBack = await startNewer({
    SERVICE_ACCOUNT_PATH: dirname(newerAccount),
    KUBE_CA_FILE: join(node.accountFolder.path, 'ca.crt'),
  });
  expect(tokenIn()).toBe('newer');
  await rolledBack.stop();
  await eventually(async () => (await check(node)).exitCode === 0 && tokenIn() === ns.access.token);

  await startNewer();
  expect(await node.stop()).toBe(0);
  fs.rmSync(node.directBinary);
  expect((await node.call({ config, pod: 'a' })).json.ips).toHaveLength(1);
});

test('without an agent too, the older of two installers leaves the kubeconfig to the newer', async () => {
  await using node = smallNode({ WHEREABOUTS_AGENT: 'false' });
  await node.start();
  const tokenIn = () => parse(read(node.kubeconfig)).users[0].user.token;
  const account = new AccountFolder(scratchDir(), { ...node.accountFolder.files, token: 'newer' });
  const newer = new Daemon(dist('install-cni'), [], { ...node.env, SERVICE_ACCOUNT_PATH: account.path });
  await newer.until(() => newer.logs.some((line) => line.msg === 'ready'));

  // The warning shows that the older one has read its new token, and it finishes that refresh before it exits.
  const before = node.logs.length;
  node.accountFolder.update({ token: 'older', 'ca.crt': '' });
  await eventually(() => node.daemon.output.includes('keeping the last good credentials'));
  expect(await node.stop()).toBe(0);
  expect(node.logs.slice(before).map(({ msg }) => msg)).not.toContain('kubeconfig updated');
  await eventually(() => tokenIn() === 'newer');

  // A third comes and goes, as when an upgrade is rolled back.
  node.accountFolder.update({ token: 'third', 'ca.crt': ns.access.ca });
  await node.start();
  await eventually(() => tokenIn() === 'third');
  expect(await node.stop()).toBe(0);
  await eventually(() => tokenIn() === 'newer');
  expect(await newer.stop()).toBe(0);
});

test('--version and --help need no variables, and the manual lists each one', async () => {
  expect(await output(dist('install-cni'), ['--version'], { env: {} })).toBe(`${VERSION}\n`);
  const help = await output(dist('install-cni'), ['--help'], { env: {} });
  for (const name of Object.keys(VARIABLES)) {
    expect(help).toContain(name);
    expect(read(join(ROOT, 'docs/reference/node.md'))).toContain(`\`${name}\``);
  }
});
