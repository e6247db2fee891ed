// The simulation is worth only as much as its stand-ins are faithful. Each case runs on the stand-in and the real part.
import { beforeEach, describe, expect, test } from 'vitest';
import { journalFilesIn } from '../../lib/ipam/journal/files.ts';
import { Api } from '../../lib/kube/api.ts';
import { readKubeconfig } from '../../lib/kube/kubeconfig.ts';
import { leanTransport } from '../../lib/kube/lean-transport.ts';
import { pathOf } from '../../lib/kube/resource.ts';
import { IP_POOLS, RESERVATIONS } from '../../lib/records/kinds.ts';
import { eventually, freshNamespace, type Json, scratchDir } from '../harness/index.ts';
import { ApiServer, parseRequest } from '../simulation/api-server.ts';
import { memoryJournal } from '../simulation/memory-journal.ts';

const SERVERS = {
  async 'the in-memory store'() {
    const server = new ApiServer(Date.now);
    return { namespace: 'test', transport: async (request: Json) => server.handle(parseRequest(request)) };
  },
  async 'kube-apiserver'() {
    const credentials = await readKubeconfig((await freshNamespace()).kubeconfig);
    return { namespace: credentials.namespace, transport: leanTransport(() => credentials.access()) };
  },
};

const CONFLICT = { kind: 'conflict' };
const entry = (id: string) => ({ id, podref: `apps/${id}`, ifname: 'net1' });

describe.each(Object.entries(SERVERS))('%s', (_, connect) => {
  let api: Api;
  let namespace: string;
  let send: (method: Json, path: string, body?: Json) => Promise<{ status: number; body: Json }>;

  beforeEach(async () => {
    const { transport, ...connection } = await connect();
    [api, namespace] = [new Api(transport), connection.namespace];
    send = async (method, path, body) => {
      const type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
      const limits = { timeoutMs: 60_000, stallMs: 60_000 };
      const request = { method, path, headers: { 'content-type': type }, body: JSON.stringify(body) };
      const response = await transport({ ...request, ...limits });
      return { status: response.status, body: JSON.parse(response.body) };
    };
  });

  const stored = async (write: Promise<Json>) => {
    const result = await write;
    expect(result.kind).toBe('stored');
    return result.object;
  };
  const pool = (metadata = {}) => ({
    metadata: { name: 'pool', namespace, ...metadata },
    spec: { range: '10.0.0.0/24', allocations: { 1: entry('a') } },
  });
  const createPool = (metadata = {}) => stored(api.create(IP_POOLS, pool(metadata)));
  const getPool = (): Promise<Json> => api.get(IP_POOLS, namespace, 'pool');
  const allocate = ({ metadata }: Json, allocations: Json) =>
    api.patch(IP_POOLS, metadata, { spec: { allocations } });

  test('a second create conflicts and changes nothing', async () => {
    const first = await createPool();
    expect(await api.create(IP_POOLS, pool({ labels: { a: 'b' } }))).toEqual(CONFLICT);
    expect(await getPool()).toEqual(first);
  });

  test('an illegal name is rejected', async () => {
    await expect(createPool({ name: 'fd00--' })).rejects.toMatchObject({ kind: 'rejected', status: 422 });
  });

  test('a missing object is absent to a read and a delete, and a conflict to a write', async () => {
    const old = await createPool();
    expect(await api.delete(IP_POOLS, old.metadata)).toBe('gone');
    expect(await getPool()).toBeUndefined();
    expect(await api.delete(IP_POOLS, old.metadata)).toBe('absent');
    expect(await api.update(IP_POOLS, old)).toEqual(CONFLICT);
    expect(await allocate(old, { 2: entry('b') })).toEqual(CONFLICT);
    expect(await getPool()).toBeUndefined();
  });

  test('a merge patch sets and removes keys, keeps the rest, and answers with metadata alone', async () => {
    const first = await createPool({ annotations: { kept: 'yes' } });
    const reply = await stored(allocate(first, { 1: { ifname: null }, 2: entry('b'), 3: entry('c') }));
    expect(reply.spec).toBeUndefined();
    await stored(allocate(reply, { 3: null, 4: null }));
    const { metadata, spec } = await getPool();
    expect(spec.allocations).toEqual({ 1: { id: 'a', podref: 'apps/a' }, 2: entry('b') });
    expect(metadata).toMatchObject({ uid: first.metadata.uid, annotations: { kept: 'yes' } });
  });

  test('an update replaces the spec and the annotations', async () => {
    const { metadata, spec } = await createPool({ annotations: { old: 'yes' } });
    const replacement = { metadata: { ...metadata, annotations: {} }, spec: { ...spec, allocations: {} } };
    const reply = await stored(api.update(IP_POOLS, replacement));
    expect([reply.spec.allocations, reply.metadata.annotations]).toEqual([{}, undefined]);
    expect(await getPool()).toEqual(reply);
  });

  test('every write from an old version conflicts, even one that would change nothing', async () => {
    const old = await createPool();
    await stored(allocate(old, { 2: entry('b') }));
    expect(await allocate(old, { 2: entry('b') })).toEqual(CONFLICT);
    expect(await api.update(IP_POOLS, old)).toEqual(CONFLICT);
    expect(await api.update(IP_POOLS, { ...old, status: { usedIPs: 1 } }, 'status')).toEqual(CONFLICT);
    expect(await api.delete(IP_POOLS, old.metadata)).toBe('conflict');
  });

  test('a write that changes nothing keeps the version', async () => {
    const first = await createPool();
    const replies = [
      await stored(allocate(first, { 1: entry('a') })),
      await stored(api.update(IP_POOLS, first)),
    ];
    for (const { metadata } of replies) expect(metadata.resourceVersion).toBe(first.metadata.resourceVersion);
  });

  test('an object made again is another object', async () => {
    const old = await createPool();
    await api.delete(IP_POOLS, old.metadata);
    const again = await createPool();
    const oldUid = { ...again.metadata, uid: old.metadata.uid };
    expect(await api.delete(IP_POOLS, oldUid)).toBe('conflict');
    expect(await api.update(IP_POOLS, { ...again, metadata: oldUid })).toEqual(CONFLICT);
    expect(await allocate(old, { 2: entry('b') })).toEqual(CONFLICT);
  });

  test('without a version, a patch and a delete act, and an update is refused', async () => {
    await createPool();
    const path = pathOf(IP_POOLS, namespace, 'pool');
    const whole = { ...pool(), apiVersion: IP_POOLS.apiVersion, kind: IP_POOLS.kind };
    expect((await send('PUT', path, whole)).status).toBe(422);
    expect((await send('PATCH', path, { spec: { allocations: { 1: null } } })).body.spec.allocations).toEqual(
      {},
    );
    expect((await send('DELETE', path, {})).status).toBe(200);
  });

  test('the status is written apart from the rest, under the same version', async () => {
    const first = await stored(api.create(IP_POOLS, { ...pool(), status: { usedIPs: 9 } }));
    expect(first.status).toBeUndefined();
    const emptied = { ...first, spec: { ...first.spec, allocations: {} }, status: { usedIPs: 1 } };
    const second = await stored(api.update(IP_POOLS, emptied, 'status'));
    expect([second.spec, second.status]).toEqual([first.spec, { usedIPs: 1 }]);
    expect(await allocate(first, { 2: entry('b') })).toEqual(CONFLICT);
    const third = await stored(api.update(IP_POOLS, { ...emptied, metadata: second.metadata, status: {} }));
    expect([third.spec.allocations, third.status]).toEqual([{}, { usedIPs: 1 }]);
  });

  test('managed fields, once reset, stay away', async () => {
    const { metadata } = await createPool();
    expect(metadata.managedFields).toHaveLength(1);
    const reset = await stored(api.patch(IP_POOLS, metadata, { metadata: { managedFields: [{}] } }));
    await stored(allocate(reset, { 2: entry('b') }));
    expect((await getPool()).metadata.managedFields).toBeUndefined();
  });

  test('a finalizer keeps a deleted object until it is removed', async () => {
    const held = await createPool({ finalizers: ['example.test/wait'] });
    expect(await api.delete(IP_POOLS, held.metadata)).toBe('draining');
    const { metadata } = await getPool();
    expect(metadata.deletionTimestamp).toBeDefined();
    expect(await api.delete(IP_POOLS, metadata)).toBe('draining');
    await stored(api.patch(IP_POOLS, metadata, { metadata: { finalizers: null } }));
    expect(await getPool()).toBeUndefined();
  });

  test('a list is sorted by name, and can be filtered and cut down to metadata', async () => {
    for (const [name, node] of [
      ['c', 'one'],
      ['b', 'two'],
      ['a', 'one'],
    ])
      await stored(
        api.create(RESERVATIONS, {
          metadata: { name, namespace, labels: { node } },
          spec: { podref: 'x/y' },
        }),
      );
    const list = async (options: Json) =>
      (await api.list(RESERVATIONS, namespace, options)).map(({ metadata, spec }) => [
        metadata.name,
        spec?.podref,
      ]);
    expect(await list({ labelSelector: 'node=one' })).toEqual([
      ['a', 'x/y'],
      ['c', 'x/y'],
    ]);
    expect((await list({ labelSelector: 'node in (two,three)' })).flat()).toEqual(['b', 'x/y']);
    expect(await list({ fieldSelector: 'metadata.name=b', metadataOnly: true })).toEqual([['b', undefined]]);
    expect(await api.getMetadata(RESERVATIONS, namespace, 'a')).not.toHaveProperty('spec');
  });

  test('a cached list that must not be older than a write shows that write', async () => {
    for (const name of ['a', 'b', 'c']) {
      const { metadata } = await stored(
        api.create(RESERVATIONS, { metadata: { name, namespace }, spec: { podref: 'x/y' } }),
      );
      const listed = await api.list(RESERVATIONS, namespace, {
        cached: true,
        notOlderThan: metadata.resourceVersion,
      });
      expect(listed.map((each) => each.metadata.name)).toContain(name);
    }
  });

  test('a cached read gives a version that once was, and comes to give the newest', async () => {
    const first = await createPool();
    await stored(allocate(first, { 2: entry('b') }));
    const second = await getPool();
    const replies: Json[] = [];
    await eventually(async () => {
      const { status, body } = await send('GET', `${pathOf(IP_POOLS, namespace, 'pool')}?resourceVersion=0`);
      replies.push(status === 404 ? undefined : body);
      return body.metadata?.resourceVersion === second.metadata.resourceVersion;
    });
    for (const reply of replies) expect([undefined, first, second]).toContainEqual(reply);
  });
});

describe.each([
  ['a journal in memory', memoryJournal],
  ['a journal on disk', () => journalFilesIn(scratchDir())],
])('%s', (_, open) => {
  test('it grows by lines, and retiring it replaces the one retired before', () => {
    const files = open();
    expect([files.append('a.jsonl', 'one'), files.append('a.jsonl', 'two')]).toEqual([true, true]);
    expect([files.names(), files.read('a.jsonl')]).toEqual([['a.jsonl'], '\none\ntwo']);
    files.retire('a.jsonl');
    files.retire('a.jsonl');
    expect([files.names(), files.read('a.jsonl'), files.readRetired('a.jsonl')]).toEqual([
      [],
      undefined,
      '\none\ntwo',
    ]);
    files.append('a.jsonl', 'three');
    files.retire('a.jsonl');
    expect(files.readRetired('a.jsonl')).toBe('\nthree');
  });
});
