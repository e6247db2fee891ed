import { readFileSync } from 'node:fs';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import {
  eventually,
  parseMetrics,
  RESERVATIONS,
  startOperator,
  sumOf,
  uniqueName,
  writeKubeconfig,
} from '../harness/index.ts';
import { section } from '../harness/manual.ts';
import { ctlFor } from './ctl/ctl.ts';
import { namedPools } from './named-pools.ts';
import { ACCOUNT, G, POLICY, restrictedCluster } from './node-restriction-cluster.ts';
import {
  answer,
  changed,
  COLLECTION,
  copyOf,
  denied,
  holding,
  naming,
  post,
  put,
  remove,
} from './node-restriction-writes.ts';
import { ROUTES } from './own-network.ts';

const DUAL = { ipRanges: [{ range: 'fd00:7::/64' }] };
const REQUEST = { args: { IP: '10.7.0.50' } };

let world, system, apps, proxy, a, b, network, podOn, memberOn;
beforeAll(async () => {
  world = await restrictedCluster();
  ({ system, apps, proxy, a, b, network, podOn, memberOn } = world);
});
afterAll(() => world.stop());
afterEach(() => void (proxy.hook = undefined));

const nodeOf = ({ metadata }) => metadata.annotations[`${G}node`];
const idOf = ({ spec }) => spec.containerid;
const annotate = ({ metadata }, annotations) =>
  system.patch(RESERVATIONS, metadata.name, { metadata: { annotations } });
const tryLater = (words) => ({ code: 11, msg: expect.stringContaining(words) });
const setName = () => `${uniqueName('db')}-0`;

describe.each(ROUTES)("a node's own calls, %s", (_, binary) => {
  test('give, check, take over and free plain and requested addresses of both families', async () => {
    const net = network(DUAL, binary);
    const [first, second] = [await podOn(a), await podOn(b)];
    const given = await net.add(a, first, { containerId: 'earlier' });
    expect(await net.add(a, first)).toEqual(given);
    expect((await net.call(a, 'CHECK', first)).exitCode).toBe(0);
    const address = given[0] === '10.7.0.50' ? '10.7.0.51' : '10.7.0.50';
    expect(await net.add(b, second, { args: { IP: address } })).toContain(address);
    expect((await net.records()).map(nodeOf).sort()).toEqual([a.name, a.name, b.name, b.name]);
    await Promise.all([net.del(a, first), net.del(b, second)]);
    expect(await net.records()).toEqual([]);
  });

  test.each(['address', 'ippool'])(
    'move a sticky address after its DEL, in the %s layout',
    async (layout) => {
      const [net, name] = [network({ ...DUAL, sticky: true, layout }, binary), setName()];
      const first = await memberOn(a, name);
      const given = await net.add(a, first);
      await net.del(a, first);
      expect(await net.add(b, await memberOn(b, name))).toEqual(given);
      await net.del(a, first);
      expect((await net.records()).map(nodeOf)).toEqual([b.name, b.name]);
    },
  );

  test('wait for a sticky address that is still attached elsewhere, and give no second one', async () => {
    const [net, name] = [network({ ...DUAL, sticky: true }, binary), setName()];
    const first = await memberOn(a, name);
    const given = await net.add(a, first);
    const [before, successor] = [await net.records(), await memberOn(b, name)];
    const early = { containerId: 'early' };
    expect((await net.call(b, 'ADD', successor, early)).json).toMatchObject(
      tryLater('still attached on node node-a'),
    );
    expect((await net.call(b, 'DEL', successor, early)).exitCode).toBe(0);
    expect(await net.records()).toEqual(before);
    await net.del(a, first);
    expect(await net.add(b, successor)).toEqual(given);
  });

  test("remove the provisional record of a rival's ADD", async () => {
    const [net, name] = [network({ sticky: true }, binary), setName()];
    const first = await memberOn(a, name);
    const [reached, resume] = [Promise.withResolvers(), Promise.withResolvers()];
    proxy.hook = ({ method }) => {
      if (method !== 'PUT') return;
      proxy.hook = undefined;
      reached.resolve();
      return resume.promise;
    };
    const rival = net.call(a, 'ADD', first);
    await reached.promise;
    const [provisional] = await net.records();
    const final = changed(provisional, { annotations: { [`${G}provisional-for`]: undefined } });
    expect(await put(b.api, final)).toContain('the record names node "node-a"');
    const given = await net.add(b, await memberOn(b, name));
    resume.resolve();
    expect((await rival).json.code).toBe(11);
    await net.del(a, first);
    expect(await net.records()).toMatchObject([
      { metadata: { annotations: { [`${G}node`]: b.name, [`${G}address`]: given[0] } } },
    ]);
  });

  test("share a claim's addresses between nodes", async () => {
    const [net, name] = [network(DUAL, binary), uniqueName('vm')];
    await apps.create('ipamclaims', { metadata: { name }, spec: { network: 'blue', interface: 'net1' } });
    const selection = [{ name: 'blue', 'ipam-claim-reference': name }];
    const annotations = { 'k8s.v1.cni.cncf.io/networks': JSON.stringify(selection) };
    const [source, target] = [await podOn(a, annotations), await podOn(b, annotations)];
    const given = await net.add(a, source);
    expect(await net.add(b, target)).toEqual(given);
    await net.del(a, source);
    expect((await net.records()).map(idOf)).toEqual(Array(2).fill(expect.stringContaining('hold:claim:')));
  });

  test("start a cooldown, and end another node's", async () => {
    const net = network({ reuse_delay: '1h' }, binary);
    const first = await podOn(a);
    await net.add(a, first, REQUEST);
    await net.del(a, first);
    expect((await net.records()).map(idOf)).toEqual([expect.stringContaining('hold:rest:')]);
    await net.add(b, await podOn(b), REQUEST);
    expect((await net.records()).map(nodeOf)).toEqual([b.name]);
  });

  test('fill a quota from both nodes at once', async () => {
    const pools = namedPools(world.cluster);
    await pools.create('few', { ranges: [{ cidr: '10.8.0.0/24' }], quota: { perNamespace: 2 } });
    const net = network({ pools: [pools.nameOf('few')] }, binary);
    const replies = await Promise.all(
      [a, b, a].map(async (node) => net.call(node, 'ADD', await podOn(node))),
    );
    expect(replies.filter(({ exitCode }) => exitCode !== 0).map(({ json }) => json)).toMatchObject([
      tryLater('quota'),
    ]);
  });

  test("end an ADD that has met another node's record and lost the reply", async () => {
    const net = network({}, binary);
    await net.add(b, await podOn(b), REQUEST);
    const [before, loser] = [await net.records(), await podOn(a)];
    let met = false;
    proxy.hook = ({ method, resource }) => {
      if (resource !== RESERVATIONS) return;
      if (met) return { kind: 'status', status: 401 };
      met = method === 'POST';
      return met ? { kind: 'lost' } : undefined;
    };
    expect((await net.call(a, 'ADD', loser, REQUEST)).exitCode).toBe(1);
    proxy.hook = undefined;
    proxy.reset();
    await net.del(a, loser);
    // The DEL has tried to fence the record.
    expect(proxy.counts.byMethod.PUT).toBe(1);
    expect(await net.records()).toEqual(before);
  });

  test("settle a migration that was cut short at another node's record", async () => {
    const net = network({}, binary);
    const owner = await podOn(b);
    await net.add(b, owner, REQUEST);
    await annotate((await net.records())[0], { [`${G}migrating`]: 'true' });
    expect((await net.call(a, 'ADD', await podOn(a), REQUEST)).json).toMatchObject(
      tryLater('belongs to pod'),
    );
    const [settled] = await net.records();
    expect([nodeOf(settled), settled.metadata.annotations[`${G}migrating`]]).toEqual([b.name, undefined]);
    await net.del(b, owner);
    expect(await net.records()).toEqual([]);
  });

  test("collect the node's own garbage, and no other", async () => {
    const net = network({}, binary);
    for (const node of [a, b]) await net.add(node, `apps/${uniqueName('gone')}`);
    const config = { ...net.config, 'cni.dev/valid-attachments': [] };
    const { exitCode, stdout } = await net.call(a, 'GC', undefined, { config });
    expect(exitCode, stdout).toBe(0);
    expect((await net.records()).map(nodeOf)).toEqual([b.name]);
  });
});

test('a node settles a migration to the IPPool layout', async () => {
  const net = network();
  const owner = await podOn(b);
  await net.add(b, owner, REQUEST);
  const [record] = await net.records();
  const entry = { id: idOf(record).replace('hold:address:', ''), podref: record.spec.podref, ifname: 'net1' };
  await net.add(a, await podOn(a), { args: { IP: '10.7.0.51' } });
  await annotate(record, { [`${G}migrating`]: 'true' });
  await system.create('ippools', {
    metadata: { name: `${net.config.ipam.network_name}-10.7.0.0-24` },
    spec: { range: '10.7.0.0/24', allocations: { 50: entry } },
  });
  // The agent remembers the pool without the entry, so it goes to the record.
  expect((await net.call(a, 'ADD', await podOn(a), REQUEST)).json).toMatchObject(tryLater('belongs to pod'));
  expect(idOf((await net.records())[0])).toBe(entry.id);
});

test("an ADD does not answer with another node's copy of its provisional record", async () => {
  const net = network({ sticky: true });
  proxy.hook = async ({ method }) => {
    if (method !== 'PUT') return;
    proxy.hook = undefined;
    const [provisional] = await net.records();
    const final = changed(provisional, { annotations: { [`${G}provisional-for`]: undefined } });
    await b.api.request('PUT', `${COLLECTION}/${final.metadata.name}`, changed(final, naming(b.name)));
  };
  expect((await net.call(a, 'ADD', await memberOn(a, setName()))).json).toMatchObject(
    tryLater('attached on node node-b'),
  );
});

test('an agent restores its lost record, and a node frees one that names no node', async () => {
  const net = network();
  const pod = await podOn(a);
  await net.add(a, pod);
  await system.delete(RESERVATIONS, (await net.records())[0].metadata.name);
  await eventually(async () => expect((await net.records()).map(nodeOf)).toEqual([a.name]));
  await annotate((await net.records())[0], { [`${G}node`]: null });
  await net.del(a, pod);
  expect(await net.records()).toEqual([]);
});

describe('the policy', () => {
  const FINALIZER = { finalizers: ['example.com/keep'] };
  const OWNED = { ownerReferences: [{ apiVersion: 'v1', kind: 'Pod', name: 'absent', uid: 'absent' }] };
  const MARKED = { annotations: { [`${G}migrating`]: 'true' } };
  let own, others, held;
  beforeAll(async () => {
    const attachedOn = async (node) => {
      const net = network();
      await net.add(node, await podOn(node));
      return (await net.records())[0];
    };
    [own, others] = await Promise.all([attachedOn(a), attachedOn(b)]);
    held = await system.create(RESERVATIONS, copyOf(changed(others, holding('sticky:c'))));
  });

  test('keeps each node from deleting what is attached on the other', async () => {
    expect([await remove(a.api, others), await remove(b.api, own)]).toEqual([
      denied('attached on node node-b'),
      denied('attached on node node-a'),
    ]);
    expect([await remove(a.api, own), await remove(b.api, others)]).toEqual(['allowed', 'allowed']);
    expect(answer(await a.api.request('DELETE', `${COLLECTION}?dryRun=All`))).toMatch(/^403/);
  });

  test.each([
    ['only its version', { annotations: { [`${G}fence`]: 'new' } }],
    ["its node, to the caller's", naming('node-a')],
    ['its node, to none', naming(undefined)],
    ['its labels', { labels: { [`${G}node`]: 'node-a', [`${G}layout`]: undefined } }],
    ["its pod's UID", { annotations: { [`${G}pod-uid`]: 'other' } }],
    ['it to a sticky hold', holding('sticky:c')],
    ['it to a cooldown', { ...holding('rest:1:2'), ...naming(undefined) }],
    ['its layout', { spec: { containerid: 'c' } }],
    ['it to a provisional one', { annotations: { [`${G}provisional-for`]: 'apps/web' } }],
    ['it to a migrating one', MARKED],
    ['its finalizers', FINALIZER],
    ['its owner references', OWNED],
  ])("denies a write to another node's record that changes %s", async (_, change) => {
    expect(await put(a.api, changed(others, change))).toEqual(denied('attached on node node-b'));
  });

  test.each([
    ["another node's name", naming('node-c'), 'names node "node-c"'],
    ["a hold in another node's name", { ...naming('node-c'), ...holding('sticky:c') }, 'names node "node-c"'],
    ['no node', naming(undefined), 'names node ""'],
    ["another node's label", { labels: { [`${G}node`]: 'node-c' } }, 'label differs'],
    ['a finalizer', FINALIZER, 'finalizers'],
    ['an owner reference', OWNED, 'owner references'],
    ["a migration's mark", MARKED, 'migrating'],
    ["a Service's hold", holding('service:load-balancers:uid'), 'only the operator'],
    ["a Service's name", { spec: { podref: 'apps/service:web' } }, 'only the operator'],
    ['an unknown hold', holding('later:c'), 'only the operator'],
  ])('lets no record be made or left with %s', async (_, change, words) => {
    const ontoHold = changed(held, { ...naming('node-a'), spec: own.spec });
    expect([await post(a.api, own), await put(a.api, ontoHold)]).toEqual(['allowed', 'allowed']);
    expect([
      await post(a.api, changed(own, change)),
      await put(a.api, changed(own, change)),
      await put(a.api, changed(ontoHold, change)),
    ]).toEqual(Array(3).fill(denied(words)));
  });

  test('leaves a hold open, but does not let it be attached to the node that it names', async () => {
    expect([await put(a.api, held), await remove(a.api, held)]).toEqual(['allowed', 'allowed']);
    expect(await put(a.api, changed(held, { spec: others.spec }))).toEqual(denied('names node "node-b'));
  });

  test("keeps an administrator's finalizers and owner references", async () => {
    const kept = await system.create(RESERVATIONS, copyOf(changed(held, { ...FINALIZER, ...OWNED })));
    expect([
      await put(a.api, kept),
      await put(a.api, changed(kept, { finalizers: [] })),
      await put(a.api, changed(kept, { ownerReferences: [] })),
    ]).toEqual(['allowed', denied('finalizers'), denied('owner references')]);
    await system.patch(RESERVATIONS, kept.metadata.name, { metadata: { finalizers: null } });
  });

  test.each(['service', 'service-retain'])("keeps nodes from the operator's hold:%s", async (kind) => {
    const spec = { containerid: `hold:address:hold:${kind}:load-balancers:uid`, podref: 'apps/service:web' };
    const record = await system.create(RESERVATIONS, copyOf(changed(own, { ...naming(undefined), spec })));
    expect([
      await remove(a.api, record),
      await put(a.api, record),
      await put(a.api, changed(record, { ...naming('node-a'), spec: own.spec })),
    ]).toEqual(Array(3).fill(denied('only the operator')));
    await system.delete(RESERVATIONS, record.metadata.name);
  });

  test('denies every write to a token without a node', async () => {
    const { nameless } = world;
    expect([await post(nameless, own), await put(nameless, held), await remove(nameless, held)]).toEqual(
      Array(3).fill(denied('the token names no node')),
    );
  });

  test("shows its denials in the API server's metric that the manual names", async () => {
    const name = 'apiserver_validating_admission_policy_check_total';
    const denials = async () =>
      sumOf(parseMetrics((await system.request('GET', '/metrics')).body), name, {
        policy: POLICY,
        enforcement_action: 'deny',
      });
    const before = await denials();
    await remove(a.api, others);
    expect(await denials()).toBe(before + 1);
    expect(section('docs/reference/security.md', 'The node restriction')).toContain(name);
  });
});

describe("the node's identity", () => {
  test("is the pod's token, also after a renewal", async () => {
    const { spec } = world.chart.all('DaemonSet')[0].spec.template;
    expect([spec.serviceAccountName, spec.automountServiceAccountToken]).toEqual([ACCOUNT, undefined]);
    expect(readFileSync(a.kubeconfig, 'utf8')).toContain(a.api.access.token);
    const token = await world.tokenOn(a.name);
    a.rotateToken(token);
    await eventually(() => readFileSync(a.kubeconfig, 'utf8').includes(token));
    expect(await network().add(a, await podOn(a))).toHaveLength(1);
  });

  test.each(['address', 'ippool'])('must be NODENAME, in the %s layout', async (layout) => {
    const [net, pod] = [network({ layout }, 'directBinary'), await podOn(a)];
    const misnamed = { env: { NODENAME: 'node-c' } };
    expect((await net.call(a, 'ADD', pod, misnamed)).json).toMatchObject(
      tryLater('names node "node-c" but the token is that of node node-a: correct NODENAME'),
    );
    expect((await net.call(a, 'DEL', pod, misnamed)).exitCode).toBe(0);
    expect(await net.records()).toEqual([]);
  });
});

test('the operator makes a hold of a sticky address on a dead node, whose successor is there already', async () => {
  const [net, set] = [network({ ...DUAL, sticky: true }), uniqueName('db')];
  const labels = { app: set };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'main', image: 'none' }] } };
  await apps.create('statefulsets', {
    metadata: { name: set },
    spec: { replicas: 1, selector: { matchLabels: labels }, template },
  });
  const given = await net.add(a, await memberOn(a, `${set}-0`));
  const successor = await memberOn(b, `${set}-0`);
  expect((await net.call(b, 'ADD', successor)).json).toMatchObject(tryLater('still attached on node node-a'));

  const token = await system.createToken(`${ACCOUNT}-operator`);
  const kubeconfig = writeKubeconfig({ ...system.access, token });
  await using _operator = await startOperator(system, { 'webhook-port': 0 }, { kubeconfig });
  await eventually(async () =>
    expect((await net.records()).map(idOf)).toEqual(Array(2).fill(expect.stringContaining('hold:sticky:'))),
  );
  expect(await net.add(b, successor)).toEqual(given);
});

test('doctor tries the policy, says what it leaves open, and is silent without it', async () => {
  const findings = async () =>
    (await ctlFor(system).json('doctor')).findings.filter(({ topic }) => topic === 'restriction');
  const finding = (level, words) =>
    expect.objectContaining({ level, message: expect.stringContaining(words) });
  await network({ layout: 'ippool' }).add(a, await podOn(a));
  const [nodeless, misnamed, pod] = [network(), network(), await podOn(a)];
  await nodeless.add(a, await podOn(a));
  await annotate((await nodeless.records())[0], { [`${G}node`]: null });
  await misnamed.add(a, pod);
  await annotate((await misnamed.records())[0], { [`${G}node`]: 'node-c' });
  const found = await findings();
  expect(found).toHaveLength(4);
  expect(found).toEqual(
    expect.arrayContaining([
      finding('ok', `denied account ${ACCOUNT}`),
      finding('note', 'in the ippool layout'),
      finding('note', '1 attached address whose record names no node'),
      finding('warning', `(pod apps/${pod.metadata.name} on node-a)`),
    ]),
  );
  expect((await misnamed.call(a, 'DEL', pod)).json).toMatchObject(tryLater('attached on node node-c'));
  await annotate((await misnamed.records())[0], { [`${G}node`]: a.name });
  await misnamed.del(a, pod);

  await system.delete('ValidatingAdmissionPolicyBinding', POLICY);
  await eventually(async () => expect(await findings()).toContainEqual(finding('error', 'does not hold')));
  await system.delete('ValidatingAdmissionPolicy', POLICY);
  expect(await findings()).toEqual([]);
});
