import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { createAuthority } from '../harness/certificates.ts';
import { AccountFolder } from '../harness/installed-node.ts';
import {
  Daemon,
  dist,
  eventually,
  freePort,
  freshNamespace,
  installNode,
  networkConfig,
  output,
  parseMetrics,
  run,
  scratchDir,
  startProxy,
  sumOf,
} from '../harness/index.ts';

const config = networkConfig({ range: '10.20.0.0/24' });
const check = (env, ...args) => run(dist('install-cni'), ['check', ...args], { env });
const grant = (resource, verbs) => ({ apiGroups: ['whereabouts.cni.cncf.io'], resources: [resource], verbs });
const reservations = grant('overlappingrangeipreservations', ['get', 'create', 'delete']);
/** What our role, upstream's and the fork's have in common. */
const LEAST = [grant('ippools', ['get', 'create', 'patch']), reservations];

const ready = (node) =>
  eventually(async () =>
    expect(await check(node.env, '--ready')).toMatchObject({ exitCode: 0, stdout: 'ok\n' }),
  );

async function aliveButUnready(node, reason) {
  await eventually(async () =>
    expect(await check(node.env, '--ready')).toMatchObject({
      exitCode: 1,
      stderr: expect.stringMatching(reason),
    }),
  );
  expect((await check(node.env)).exitCode).toBe(0);
}

describe('readiness', () => {
  test.each([true, false])('follows the credentials, and liveness does not (agent: %s)', async (agent) => {
    const ns = await freshNamespace();
    const account = await ns.createServiceAccount({ rules: LEAST });
    const powerless = await ns.createServiceAccount();
    const reader = await ns.createServiceAccount({
      rules: [grant('ippools', ['get', 'create']), reservations],
    });
    await using node = await installNode(ns, { account, agent });
    await ready(node);
    for (const [files, reason] of [
      [{ token: 'revoked' }, /HTTP 401/],
      [{ token: powerless.token }, /ippools.*HTTP 403/],
      [{ token: reader.token }, /may not patch ippools/],
      [{ token: account.token, 'ca.crt': (await createAuthority()).ca }, /certificate authority/],
    ]) {
      node.accountFolder.update(files);
      await aliveButUnready(node, reason);
    }
    node.accountFolder.update({ 'ca.crt': ns.access.ca });
    await ready(node);
    expect(node.logs.map(({ msg }) => msg)).toEqual(
      expect.arrayContaining(['cannot use the API server', 'the API server can be used again']),
    );
  });

  test('costs one read while all is well, and notices a missing CRD or route', async () => {
    const ns = await freshNamespace();
    await using proxy = await startProxy(ns.access);
    await using node = await installNode(proxy.through(ns));
    await ready(node);
    const requests = [];
    proxy.hook = ({ method, resource, watch }) => void (watch || requests.push(`${method} ${resource}`));
    await ready(node);
    expect(requests).toEqual(['GET ippools']);

    for (const missing of ['overlappingrangeipreservations', 'ippools']) {
      proxy.hook = ({ resource }) => (resource === missing ? { kind: 'status', status: 404 } : undefined);
      expect((await node.call({ config, pod: missing })).exitCode).toBe(1);
      await aliveButUnready(node, new RegExp(`CustomResourceDefinition ${missing}\\S+ is missing`));
    }
    proxy.hook = () => ({ kind: 'reset' });
    await aliveButUnready(node, /API server is unavailable/);
    proxy.hook = ({ resource }) =>
      resource === 'selfsubjectaccessreviews' ? { kind: 'status', status: 403 } : undefined;
    await ready(node);
  });

  test("of a new pod is not answered by the old pod's installer", async () => {
    await using node = await installNode(await freshNamespace());
    const account = new AccountFolder(scratchDir(), node.accountFolder.files);
    const newer = { env: { ...node.env, SERVICE_ACCOUNT_PATH: account.path } };
    await aliveButUnready(newer, /another pod's installer/);
    const daemon = new Daemon(dist('install-cni'), [], newer.env);
    await ready(newer);
    await daemon.stop();
  });
});

test('on a disk that takes no writes the agent uses a new token, and says what it cannot write', async () => {
  const ns = await freshNamespace();
  const [first, second] = [await ns.createServiceAccount(), await ns.createServiceAccount({ rules: LEAST })];
  const address = `127.0.0.1:${await freePort()}`;
  await using node = await installNode(ns, { account: first, env: { WHEREABOUTS_METRICS_ADDRESS: address } });
  const limitFiles = (bytes) => output('prlimit', [`--pid=${node.daemon.pid}`, `--fsize=${bytes}:`]);
  const failing = async () => {
    const samples = parseMetrics(await (await fetch(`http://${address}/metrics`)).text());
    return ['kubeconfig', 'journal'].map((file) =>
      sumOf(samples, 'whereabouts_agent_write_failing', { file }),
    );
  };

  await limitFiles(0);
  node.rotateToken(second.token);
  await eventually(() => node.logs.some(({ level }) => level === 'error'));
  expect((await node.call({ config, pod: 'a' })).json).toMatchObject({ ips: [{ address: '10.20.0.1/24' }] });
  expect(fs.readFileSync(node.kubeconfig, 'utf8')).toContain(first.token);
  expect(await failing()).toEqual([1, 1]);
  await aliveButUnready(node, /^cannot write the kubeconfig .*EFBIG.*\ncannot write the journal .*EFBIG/);

  // No call follows, and both recover.
  await limitFiles('unlimited');
  await eventually(async () => expect(await failing()).toEqual([0, 0]));
  await ready(node);
  expect(fs.readFileSync(node.kubeconfig, 'utf8')).toContain(second.token);
  expect(node.logs.map(({ msg }) => msg).filter((msg) => msg.startsWith('cannot write'))).toEqual([
    'cannot write the kubeconfig; will keep trying',
    'cannot write the journal; will keep trying',
  ]);
});

test('a kubeconfig that failed to load is tried again by the next call', async () => {
  const ns = await freshNamespace();
  await using node = await installNode(ns);
  fs.rmSync(node.directBinary);
  const [kubeconfig, ca] = ['own.kubeconfig', 'own.crt'].map((name) => join(dirname(node.kubeconfig), name));
  const content = parse(fs.readFileSync(node.kubeconfig, 'utf8'));
  content.clusters[0].cluster = { server: ns.access.server, 'certificate-authority': ca };
  fs.writeFileSync(kubeconfig, stringify(content));
  const call = { config: networkConfig({ range: '10.20.0.0/24', kubernetes: { kubeconfig } }), pod: 'a' };
  expect((await node.call(call)).json).toMatchObject({ code: 7, msg: expect.stringContaining(ca) });
  fs.writeFileSync(ca, ns.access.ca);
  expect((await node.call(call)).json).toMatchObject({ ips: [{ address: '10.20.0.1/24' }] });
});

test('the log of a failed call has the pod, the network, the code and the reason as fields', async () => {
  const ns = await freshNamespace();
  await using node = await installNode(ns);
  const pod = await ns.createPod('web', { node: node.name });
  const { json } = await node.call({
    pod,
    config: { ...networkConfig({ range: '10.20.0.0/99' }), name: 'storage' },
  });
  expect(await eventually(() => node.logs.find(({ msg }) => msg === 'call failed'))).toMatchObject({
    verb: 'ADD',
    namespace: ns.name,
    pod: 'web',
    network: 'storage',
    code: 7,
    reason: json.msg,
  });
});
