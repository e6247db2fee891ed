import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { formatAddress, parseAddress } from '../../lib/address/address.ts';
import { parseSelector } from '../../lib/pools/selector-text.ts';
import { formatRequirement } from '../../lib/pools/selector.ts';
import { isLegalName } from '../../lib/records/names.ts';
import { claimOwner, sandboxOwner } from '../../lib/store/owner.ts';
import { gather } from '../../operator/integrations/common/endpoints/gather.ts';
import { ownershipOf } from '../../operator/integrations/common/endpoints/ownership.ts';
import { attachedPod } from '../../operator/integrations/common/endpoints/pods.ts';
import { inlineCredentials } from '../../operator/integrations/remote-endpoints/kubeconfig.ts';
import { remoteEndpointsOf } from '../../operator/integrations/remote-endpoints/objects.ts';
import { hasContent, placeEndpoints } from '../../operator/integrations/services/plan.ts';
import { parse as parseIpam } from './config/samples.ts';

const podWith = (status: object[], more = {}) =>
  attachedPod({
    metadata: {
      namespace: 'shop',
      name: 'db-0',
      uid: 'uid-1',
      annotations: { 'k8s.v1.cni.cncf.io/network-status': JSON.stringify(status) },
    },
    ...more,
  });
const onNet = (ips: string[]) => ({ name: 'shop/net', interface: 'net1', ips });

describe("a selector's text", () => {
  test.each([
    [' app == db , example.com/tier!=web ', 'app=db,example.com/tier!=web'],
    ['tier in (a, b),zone notin(x,y), canary,! old', 'tier in (a,b),zone notin (x,y),canary,!old'],
    ['app=', 'app='],
  ])('%j is read', (text, wanted) => {
    expect(parseSelector('selector', text).map(formatRequirement).join()).toBe(wanted);
  });

  test.each([
    ...['', 'app=db,', 'app: db', 'a=b=c', 'size>3', 'tier in ()', 'tier in (a', '{"app": "db"}'].map(
      (text) => [text, 'not a label selector'],
    ),
    ['app="db"', 'not a label value'],
    ['app:db', 'not a label key'],
    ['a,'.repeat(2000), 'too long'],
  ])('number %# is refused', (text, words) => {
    expect(() => parseSelector('selector', text)).toThrow(words);
  });
});

describe('a pod is kept', () => {
  test('only with a sandbox and a secondary address', () => {
    const sandboxless = { status: { conditions: [{ type: 'PodReadyToStartContainers', status: 'False' }] } };
    expect(
      podWith([
        { name: 'calico', ips: ['10.0.0.1'] },
        { name: 'kindnet', interface: 'eth0', ips: ['10.0.0.1'] },
      ]),
    ).toBeUndefined();
    expect(podWith([onNet([])])).toBeUndefined();
    expect(podWith([onNet(['10.0.0.1'])], sandboxless)).toBeUndefined();
    expect(podWith([{ ...onNet(['10.0.0.1']), name: 'net' }]).interfaces).toMatchObject([
      { network: 'shop/net' },
    ]);
  });

  test('with each address once, and at most 32', () => {
    const ips = ['10.0.0.0', '224.0.0.1', ...Array.from({ length: 200 }, (_, index) => `10.0.0.${index}`)];
    const sources = { ownershipOf: () => ({ kind: 'own' }) as const, zoneOf: () => undefined };
    const { endpoints, withheld } = gather(
      { metadata: { name: 'db' } },
      'shop/net',
      [podWith([onNet(ips)])],
      sources,
    );
    expect(endpoints.map(({ address }) => address)).toEqual(ips.slice(2, 33));
    expect(withheld).toMatchObject([{ address: '10.0.0.31' }]);
  });
});

describe('a record', () => {
  const network = parseIpam({
    range: '10.0.0.0/24',
    range_start: '10.0.0.10',
    shared_addresses: ['10.0.0.2'],
    addresses: [{ address: '10.9.0.1/24' }],
  });
  const mine = sandboxOwner('container', 'shop/db-0', 'net1');
  const details = { inherited: false, podUid: 'uid-1', network: network.name };
  const claimed = (name: string, on = network.name) => ({
    state: 'claimed',
    owner: claimOwner({ namespace: 'shop', name }, { containerId: 'c', network: on, retain: false }),
    details: undefined,
  });
  function judge(changes: object, address = '10.0.0.10') {
    const report = {
      pod: podWith([onNet([address])]),
      address: parseAddress(address),
      ifName: 'net1',
      claim: 'vm',
    };
    const verdict = ownershipOf(report, [network], () => [
      { owner: mine, state: 'attached', details, ...changes },
    ]);
    return verdict.reason ?? verdict.kind;
  }

  test.each([
    ['of the pod', {}],
    ['of a Go plugin', { owner: sandboxOwner('container', 'shop/db-0'), details: undefined }],
    ['that a Go plugin took over', { details: { inherited: true, podUid: 'earlier', restoredBy: 'pod' } }],
    ["of the pod's claim", claimed('vm')],
    ['beside one in cooldown', { rival: { kind: 'nobody', ref: 'shop/resting:web' } }],
  ])('%s counts', (_, changes) => expect(judge(changes)).toBe('own'));

  test.each([
    [{ owner: sandboxOwner('container', 'other/db-0', 'net1') }, 'another owner'],
    [{ owner: sandboxOwner('container', 'shop/db-0', 'net2') }, 'another owner'],
    [claimed('other'), 'another owner'],
    [claimed('vm', 'twin'), 'network "twin"'],
    [{ provisional: true }, 'not complete'],
    [{ state: 'sticky' }, 'no sandbox'],
    [{ rival: sandboxOwner('c', 'shop/web') }, 'reserved for another'],
    [{ details: { ...details, podUid: 'earlier' } }, 'earlier pod'],
    [{ details: { ...details, restoredBy: 'pod' } }, "pod's word"],
    [{ owner: sandboxOwner('restored-uid-1', 'shop/db-0', 'net1'), details: undefined }, "pod's word"],
  ])('%j does not', (changes, words) => expect(judge(changes)).toContain(words));

  test('is not asked for a shared or static address', () => {
    expect(['10.0.0.2', '10.9.0.1'].map((address) => judge({}, address))).toEqual(['common', 'common']);
  });
});

describe('placing endpoints', () => {
  const groupOf = (ids: number[], unready?: number) => ({
    addressType: 'IPv4',
    ports: [{ port: 80 }],
    endpoints: ids.map((id) => ({ addresses: [`address-${id}`], conditions: { ready: id !== unready } })),
  });
  function apply(group, slices) {
    const placements = placeEndpoints([group], slices);
    const written = placements.filter(({ old, content }) => !old || !hasContent(old, content)).length;
    const deleted = slices.length - placements.filter(({ old }) => old).length;
    return {
      slices: placements.map(({ content }) => ({ metadata: { name: '' }, ...content })),
      writes: written + deleted,
    };
  }
  const ids = fc.uniqueArray(fc.nat(400), { maxLength: 350, size: 'max' });

  test('lists each once, settles at once, and makes one write for one change', () => {
    fc.assert(
      fc.property(fc.array(ids, { maxLength: 4 }), ids, fc.nat(400), (earlier, wanted, one) => {
        const stored = earlier.map((each) => ({ metadata: { name: '' }, ...groupOf(each) }));
        const { slices } = apply(groupOf(wanted), stored);
        const listed = slices.flatMap(({ endpoints }) => endpoints.map(({ addresses }) => addresses[0]));
        expect(listed.sort()).toEqual(wanted.map((id) => `address-${id}`).sort());
        expect(Math.max(...slices.map(({ endpoints }) => endpoints.length))).toBeLessThanOrEqual(100);
        expect(apply(groupOf(wanted), slices).writes).toBe(0);
        const has = wanted.includes(one);
        expect(
          apply(groupOf(has ? wanted.filter((id) => id !== one) : [...wanted, one]), slices).writes,
        ).toBe(1);
        expect(apply(groupOf(wanted, one), slices).writes).toBe(Number(has));
      }),
    );
  });
});

test("a RemoteEndpoint's name is legal, and differs by address, cluster and Service", () => {
  fc.assert(
    fc.property(fc.uniqueArray(fc.oneof(fc.ipV6(), fc.ipV4(), fc.constantFrom('::2', 'fd00::'))), (texts) => {
      const addresses = new Set(texts.map((text) => formatAddress(parseAddress(text))));
      const endpoints = [...addresses].map((address) => ({
        address,
        ready: true,
        ports: [{ name: '', port: 80, protocol: 'TCP' }],
      }));
      const names = [
        ['east', 'db'],
        ['west', 'db'],
        ['east', 'web'],
      ].flatMap(([cluster, name]) => [
        ...remoteEndpointsOf(cluster, { namespace: 'shop', name }, endpoints).keys(),
      ]);
      expect(new Set(names.filter(isLegalName)).size).toBe(3 * addresses.size);
    }),
  );
});

describe('a kubeconfig from a Secret', () => {
  const read = (user: object, cluster = {}) =>
    inlineCredentials(
      stringify({
        'current-context': 'c',
        contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
        clusters: [{ name: 'c', cluster: { server: 'https://gateway.invalid', ...cluster } }],
        users: [{ name: 'u', user }],
      }),
      'fallback',
    );

  test('gives its inline credentials, and nothing that another spelling names', async () => {
    const credentials = await read({
      token: 12345,
      TokenFile: import.meta.filename,
      'CLIENT-KEY': import.meta.filename,
    });
    const { headers, tls } = await credentials.access();
    expect([credentials.namespace, headers, tls.key]).toEqual([
      'fallback',
      { authorization: 'Bearer 12345' },
      undefined,
    ]);
  });

  test.each(['exec', 'auth-provider', 'username', 'as', 'tokenFile', 'client-certificate', 'client-key'])(
    'may not have %s',
    (key) => expect(read({ [key]: 'value' })).rejects.toThrow(new RegExp(`${key}.*\\(use `)),
  );

  test('may not name a file of authorities, or a plain server', async () => {
    await expect(read({}, { 'certificate-authority': import.meta.filename })).rejects.toThrow(
      'use certificate-authority-data',
    );
    await expect(read({}, { server: 'http://gateway.invalid' })).rejects.toThrow('not an https:// URL');
  });

  test.each(['token: "hunter2', 'token: *hunter2', 'hunter2'])('%j is refused without being quoted', (text) =>
    expect(inlineCredentials(text, '')).rejects.toThrow(/^(?!.*hunter2)it is not/),
  );
});
