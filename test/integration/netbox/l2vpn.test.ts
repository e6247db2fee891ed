// The l2vpn integration, through the built operator.
import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import { type Operator, readManifests, ROOT, uniqueName, writeKubeconfig } from '../../harness/index.ts';
import { type NetBox, openNetBox } from '../../netbox/netbox.ts';
import { CHART, helm } from '../manifests/helm.ts';
import {
  afterRequests,
  eventually,
  claimsIn,
  conditionOf,
  ensureHashField,
  freeIdentifiers,
  HASH_FIELD,
  L2VPNS,
  range,
  type Site,
  startSite,
} from './site.ts';

const SHORT_LEASE = {
  'leader-elect-lease-duration': '5s',
  'leader-elect-renew-deadline': '4s',
  'leader-elect-retry-period': '300ms',
};
const SWEEP = /l2vpns\/\?fields/;

let netbox: NetBox, site: Site, operator: Operator;
beforeAll(async () => {
  netbox = await openNetBox();
  await ensureHashField(netbox);
  site = await startSite(netbox, 'l2vpn');
  operator = await site.startOperator(SHORT_LEASE);
});

/** A namespace, a name and identifiers of its own. */
async function scene(namespace?: string) {
  const [ns, first] = [await site.cluster.createNamespace(namespace), await freeIdentifiers(netbox)];
  const claims = claimsIn(ns);
  const records = async () =>
    (await netbox.list(L2VPNS, { identifier__gte: first, identifier__lte: first + 999 })).sort(
      (a, b) => a.identifier - b.identifier || a.id - b.id,
    );
  return {
    ...claims,
    ns,
    first,
    records,
    name: uniqueName('net'),
    addRecord: (identifier, more = {}) => netbox.createNamed(L2VPNS, { type: 'vpls', identifier, ...more }),
    expectRecords: (...wanted) =>
      eventually(async () => expect(await records()).toMatchObject(wanted), { intervalMs: 250 }),
    async expectRefusal(kind, name, reason, text) {
      await claims.expectReady(kind, name, { status: 'False', reason, message: expect.stringMatching(text) });
      await site.expectEvent(name, reason, text);
    },
  };
}

const sha1 = (text) => createHash('sha1').update(text).digest('hex');

describe.concurrent('side by side', () => {
  test('the schema keeps what is immutable, and makes a claim choose', async () => {
    const s = await scene();
    const dryRun = async (method, path, body) => {
      const type = {
        'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
      };
      const url = `/apis/netbox.dev/v1/namespaces/${s.ns.name}/${path}?dryRun=All`;
      return (await s.ns.request(method, url, body, type)).body.message ?? 'accepted';
    };
    for (const object of readManifests(join(ROOT, 'manifests/examples/l2vpn.yaml')))
      expect(await dryRun('POST', `${object.kind.toLowerCase()}s`, object)).toBe('accepted');
    for (const [spec, text] of [
      [{}, 'set either identifier'],
      [{ identifier: 5000, ...range(5000, 5001) }, 'set either identifier'],
      [{ identifier: 5000, identifierRangeEnd: 5001 }, 'set either identifier'],
      [{ identifierRangeStart: 5000 }, 'set either identifier'],
      [range(5001, 5000), 'must not be above'],
      [{ identifier: 3999 }, 'greater than or equal to 4000'],
      [range(4000, 2 ** 24), 'less than or equal to 16777215'],
      [{ identifier: 5000, type: 'vpls' }, 'Unsupported value'],
    ])
      await expect(s.create('bad', spec)).rejects.toThrow(text);

    await s.claim(s.name, range(s.first, s.first + 9));
    const toExact = { identifier: s.first, identifierRangeStart: null, identifierRangeEnd: null };
    for (const [plural, specs] of Object.entries({
      l2vpnclaims: [
        { type: 'vxlan-evpn' },
        { tenant: 'a' },
        { identifierRangeStart: 4000 },
        { identifierRangeEnd: s.first },
        toExact,
      ],
      l2vpns: [{ type: 'vxlan-evpn' }, { tenant: 'a' }, { identifier: 4000 }, { name: 'a' }, { name: null }],
    }))
      for (const spec of specs)
        expect(await dryRun('PATCH', `${plural}/${s.name}`, { spec })).toContain(
          `${Object.keys(spec)[0]} is immutable`,
        );
  });

  test('a claim takes the first free identifier, hands changes down, and frees it', async () => {
    const s = await scene();
    const theirs = await s.addRecord(s.first);
    const tenant = await netbox.createNamed('tenancy/tenants', {
      name: uniqueName('Dunder & Mifflin, Inc.'),
    });
    const { name: field } = await netbox.createField(uniqueName('team').replace('-', '_'));
    const spec = {
      tenant: tenant.name,
      description: ' é'.repeat(150),
      comments: 'Hi',
      customFields: { [field]: 'red' },
    };
    expect(await s.claim(s.name, { ...range(s.first, s.first + 9), ...spec })).toBe(s.first + 1);
    const hash = sha1(`${s.ns.name}${s.name}vxlan${tenant.name}0${s.first}${s.first + 9}`);
    const [, record] = await s.records();
    expect(record).toMatchObject({
      name: s.name,
      type: { value: 'vxlan' },
      tenant: { id: tenant.id },
      description: ' é'.repeat(100).trim(),
      comments: expect.stringMatching(/^Hi\n\nManaged by whereabouts/),
      custom_fields: { [field]: 'red', [HASH_FIELD]: hash },
    });
    const claim = await s.ns.get('l2vpnclaims', s.name);
    expect([claim.status.l2VPNName, conditionOf(claim, 'L2VPNAssigned').status]).toEqual([s.name, 'True']);
    expect(await s.ns.get('l2vpns', s.name)).toMatchObject({
      metadata: { ownerReferences: [{ uid: claim.metadata.uid, controller: true }] },
      spec: { name: s.name, identifier: s.first + 1 },
      status: {
        id: record.id,
        slug: record.slug,
        url: `${site.front.url}/vpn/l2vpns/${record.id}/`,
        lastUpdated: record.last_updated,
      },
    });

    await s.ns.patch('l2vpnclaims', s.name, {
      spec: { description: 'new', comments: null, customFields: null },
    });
    await s.expectReady('l2vpnclaims', s.name);
    expect((await s.records())[1]).toMatchObject({
      description: 'new',
      comments: expect.stringMatching(/^Managed/),
      custom_fields: { [field]: null, [HASH_FIELD]: hash },
    });
    await s.remove(s.name);
    expect(await s.ns.list('l2vpns')).toEqual([]);
    expect(await s.records()).toMatchObject([{ id: theirs.id, last_updated: theirs.last_updated }]);
  });

  test('an identifier outlasts edits by hand, its record and its L2VPN', async () => {
    const s = await scene();
    const [other, wanted] = [
      await s.addRecord(s.first),
      { identifier: s.first + 1, name: s.name, description: '' },
    ];
    await s.claim(s.name, range(s.first, s.first + 9));
    await netbox.delete(L2VPNS, other.id);
    const [{ id, comments }] = await s.records();
    await netbox.edit(L2VPNS, id, {
      identifier: s.first + 5,
      name: uniqueName('x'),
      description: 'x',
      comments: '',
    });
    await s.expectRecords({ ...wanted, id, comments });

    const { metadata } = await s.ns.delete('l2vpns', s.name);
    await eventually(async () => (await s.expectReady('l2vpns', s.name)).metadata.uid !== metadata.uid);
    await s.expectRecords({ ...wanted, id });
    await netbox.delete(L2VPNS, id);
    await s.expectRecords(wanted);
  });

  test('a preserved identifier goes back to the same claim, and to no other with its name or hash', async () => {
    const stem = uniqueName('team');
    const [s, sameHash, sameName] = [await scene(`${stem}a`), await scene(stem), await scene()];
    const [blocker, spec] = [await s.addRecord(s.first), range(s.first, s.first + 9)];
    await s.claim(s.name, spec);
    await s.ns.patch('l2vpnclaims', s.name, { spec: { preserveInNetbox: true } });
    await s.remove(s.name);
    await netbox.delete(L2VPNS, blocker.id);
    const [{ id }] = await s.records();

    expect(await sameHash.claim(`a${s.name}`, spec)).toBe(s.first);
    expect(await sameName.claim(s.name, spec)).toBe(s.first + 2);
    expect(await s.claim(s.name, spec)).toBe(s.first + 1);
    const records = await s.records();
    expect(records).toMatchObject([{}, { id }, { name: expect.stringMatching(`^${s.name}-\\w{8}$`) }]);
    expect(records[0].custom_fields[HASH_FIELD]).toBe(records[1].custom_fields[HASH_FIELD]);
  });

  test("a claim restores what NetBox's own operator made for it", async () => {
    const s = await scene();
    const custom_fields = { [HASH_FIELD]: sha1(`${s.ns.name}${s.name}vxlan0${s.first}${s.first + 9}`) };
    const { id, slug } = await s.addRecord(s.first + 7, { name: s.name, type: 'vxlan', custom_fields });
    expect(await s.claim(s.name, range(s.first, s.first + 9))).toBe(s.first + 7);
    expect(await s.records()).toMatchObject([{ id, slug }]);
  });

  test('an L2VPN without a claim is kept, and one that is orphaned stays', async () => {
    const s = await scene();
    await s.create('bare', { name: `My ${s.name}`, identifier: s.first }, 'L2VPN');
    await s.expectReady('l2vpns', 'bare');
    await s.claim(s.name, { identifier: s.first + 1 });
    await s.ns.delete('l2vpnclaims', s.name, { propagationPolicy: 'Orphan' });
    await eventually(
      async () => (await s.ns.get('l2vpnclaims', s.name)).metadata.finalizers.join() === 'orphan',
    );
    await s.expectRecords({ name: `My ${s.name}` }, { name: s.name });
    await s.remove('bare', 'L2VPN');
    expect(await s.records()).toMatchObject([{ name: s.name }]);
    await s.ns.patch('l2vpnclaims', s.name, { metadata: { finalizers: null } });
    await s.remove(s.name, 'L2VPN');
    expect(await s.records()).toEqual([]);
  });
});

describe('in turn', () => {
  afterEach(() => void (site.front.hook = undefined));

  test('all is ready, and nothing is written while nothing changes', async () => {
    expect(await site.diagnose('l2vpn')).toEqual([expect.stringMatching(/^ok: It keeps \d+ identifier/)]);
    const [from, objects] = [site.front.requests.length, await site.cluster.list('l2vpns')];
    await afterRequests(site, 2, SWEEP);
    expect(site.front.requests.slice(from).filter(({ url }) => !SWEEP.test(url))).toEqual([]);
    expect(await site.cluster.list('l2vpns')).toEqual(objects);
    expect(await operator.metric('whereabouts_l2vpns', { reason: 'L2VPNReservedInNetbox' })).toBe(
      objects.length,
    );
  });

  test("each refusal names its cause, and another's record is neither adopted nor changed", async () => {
    const s = await scene();
    const theirs = await s.addRecord(s.first, { type: 'vxlan', name: s.name });
    const mismatched = await s.addRecord(s.first + 1, {
      name: `${s.name}-hash`,
      custom_fields: { [HASH_FIELD]: 'abc' },
    });
    const cases = [
      [
        'L2VPNClaim',
        'full',
        range(s.first, s.first + 1),
        'RangeExhausted',
        `from ${s.first} to ${s.first + 1}`,
      ],
      [
        'L2VPNClaim',
        'taken',
        { identifier: s.first },
        'IdentifierTaken',
        `${s.name}.*/vpn/l2vpns/${theirs.id}/`,
      ],
      ['L2VPNClaim', 'tenant', { identifier: s.first + 2, tenant: 'Nobody' }, 'UnknownTenant', '"Nobody"'],
      [
        'L2VPNClaim',
        'field',
        { identifier: s.first + 3, customFields: { colour: 'red' } },
        'UnknownCustomField',
        'colour',
      ],
      [
        'L2VPNClaim',
        'hash',
        { identifier: s.first + 1 },
        'RestorationHashMismatch',
        'is abc, and this object has \\w{40}',
      ],
      ['L2VPN', 'twin', { name: s.name, identifier: s.first }, 'IdentifierTaken', s.name],
      ['L2VPN', 'name', { name: s.name, identifier: s.first + 4 }, 'NameTaken', s.name],
    ];
    for (const [kind, short, spec] of cases) await s.create(`${s.name}-${short}`, spec, kind);
    for (const [kind, short, , reason, text] of cases)
      await s.expectRefusal(kind, `${s.name}-${short}`, reason, text);
    expect(await site.diagnose('l2vpn')).toEqual(cases.map(() => expect.stringMatching(/^warning: L2VPN/)));
    expect(await operator.metric('whereabouts_l2vpnclaims', { reason: 'RangeExhausted' })).toBe(1);
    await Promise.all(cases.slice(1).map(([kind, short]) => s.remove(`${s.name}-${short}`, kind)));
    expect(await s.records()).toMatchObject(
      [theirs, mismatched].map(({ id, last_updated }) => ({ id, last_updated })),
    );

    await netbox.delete(L2VPNS, theirs.id);
    expect((await s.expectReady('l2vpnclaims', `${s.name}-full`)).status.identifier).toBe(s.first);
  });

  test('a record that changes hands just before its deletion stays', async () => {
    const s = await scene();
    await s.claim(s.name, { identifier: s.first });
    const [{ id }] = await s.records();
    site.front.hook = async ({ method }) => {
      if (method === 'DELETE') await netbox.edit(L2VPNS, id, { custom_fields: { [HASH_FIELD]: 'other' } });
    };
    await s.remove(s.name);
    expect(await s.records()).toMatchObject([{ id }]);
  });

  test('a lost reply makes no second record, and a claim gives way to one made by hand meanwhile', async () => {
    const s = await scene();
    const steps = [() => s.addRecord(s.first).then(() => undefined), () => 'lost'];
    site.front.hook = ({ method }) => (method === 'POST' ? steps.shift()?.() : undefined);
    expect(await s.claim(s.name, range(s.first, s.first + 9))).toBe(s.first + 1);
    expect(steps).toEqual([]);
    expect(await s.records()).toMatchObject([{ type: { value: 'vpls' } }, { name: s.name }]);
  });

  test('while NetBox is down, an identifier stays in force and a deletion waits', async () => {
    const s = await scene();
    const [stays, goes, waits] = ['stays', 'goes', 'waits'].map((short) => `${s.name}-${short}`);
    await Promise.all([s.claim(stays, { identifier: s.first }), s.claim(goes, { identifier: s.first + 1 })]);
    site.front.hook = ({ authorization }) => ({ status: 501, body: { sent: authorization } });
    await s.ns.delete('l2vpnclaims', goes);
    await s.create(waits, { identifier: s.first + 2 });
    for (const name of [goes, waits]) await s.expectRefusal('l2vpnclaims', name, 'SyncFailed', 'HTTP 501');
    expect(conditionOf(await s.ns.get('l2vpnclaims', stays), 'Ready').status).toBe('True');
    const shown = JSON.stringify([operator.logs, await site.events(), await s.ns.list('l2vpnclaims')]);
    expect(shown).not.toContain(netbox.token.slice(-12));
    site.front.hook = undefined;
    await s.expectRecords({ name: stays }, { name: waits });
  });

  test(
    '50 claims on overlapping ranges get 50 identifiers, although the leader is killed in a write',
    { timeout: 400_000 },
    async () => {
      const s = await scene();
      const leader = operator;
      operator = await site.startOperator(SHORT_LEASE);
      const [killed, late] = [Promise.withResolvers(), Promise.withResolvers()];
      let creates = 0;
      site.front.hook = async ({ method }) => {
        if (method !== 'POST') return undefined;
        const number = ++creates;
        if (number === 10) {
          killed.resolve(await leader.kill());
          await late.promise;
        }
        // The dead leader's create arrives when its successor has chosen the same identifier.
        if (number === 11) {
          const done = site.front.writes().length;
          late.resolve(undefined);
          await eventually(() => site.front.writes().length > done);
        }
        return number % 15 === 0 ? 'lost' : undefined;
      };
      const specs = Array.from({ length: 50 }, (_, n) => ({
        type: n % 2 ? 'vxlan' : 'vxlan-evpn',
        ...(n % 10 === 9
          ? { identifier: s.first + 100 + n }
          : range(s.first + (n % 3) * 5, s.first + 150 + n)),
      }));
      await Promise.all(specs.map((spec, n) => s.create(`${s.name}-${n}`, spec)));
      await killed.promise;
      const claims = await eventually(
        async () => {
          const all = await s.ns.list('l2vpnclaims');
          expect(all.filter((each) => conditionOf(each, 'Ready')?.status !== 'True')).toEqual([]);
          return all;
        },
        { timeoutMs: 300_000, intervalMs: 500 },
      );
      const given = claims.map(({ metadata, status }) => [status.identifier, metadata.name]);
      expect(new Set(given.map(([identifier]) => identifier)).size).toBe(50);
      expect((await s.records()).map(({ identifier, name }) => [identifier, name])).toEqual(
        given.sort(([a], [b]) => a - b),
      );
      for (const { spec, status } of claims) {
        expect(status.identifier).toBeGreaterThanOrEqual(spec.identifier ?? spec.identifierRangeStart);
        expect(status.identifier).toBeLessThanOrEqual(spec.identifier ?? spec.identifierRangeEnd);
      }
    },
  );

  test("the chart leaves another operator's CRDs alone, and doctor warns of them", async () => {
    const kubeconfig = writeKubeconfig(site.cluster.access);
    const args = [
      'template',
      'test',
      CHART,
      '--kubeconfig',
      kubeconfig,
      '--dry-run=server',
      '--take-ownership',
      '--values',
      '-',
    ];
    const crds = async () =>
      (await helm(args, { integrations: { l2vpn: { enabled: true } } })).match(/name: \w+\.netbox\.dev/g);
    expect(await crds()).toHaveLength(2);
    for (const plural of ['l2vpns', 'l2vpnclaims'])
      await site.cluster.patch('customresourcedefinitions', `${plural}.netbox.dev`, {
        metadata: { labels: null },
      });
    expect(await crds()).toBeNull();
    expect(await site.diagnose('l2vpn')).toEqual([expect.stringMatching(/^warning: The CRDs are not ours/)]);
  });
});
