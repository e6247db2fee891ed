// The rules of the netbox and l2vpn integrations that need no server, and their page of the reference.
import { globSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { formatAddress } from '../../lib/address/address.ts';
import { parseCidr } from '../../lib/address/cidr.ts';
import { readPool } from '../../lib/pools/pool.ts';
import { Bursts } from '../../operator/integrations/common/bursts.ts';
import { externalEntries } from '../../operator/integrations/common/external.ts';
import { claimRequester } from '../../operator/integrations/l2vpn/ownership.ts';
import { readCredentials } from '../../operator/integrations/netbox/credentials.ts';
import { fieldsFor, isForeign, planChanges, signatureOf } from '../../operator/integrations/netbox/plan.ts';
import { section } from '../harness/manual.ts';
import { ROOT } from '../harness/paths.ts';

const PAGE = 'docs/reference/netbox.md';
const read = (file) => readFileSync(join(ROOT, file), 'utf8');
const captures = (text, pattern) => [...text.matchAll(pattern)].map(([, first]) => first);

describe('the Secret', () => {
  const open = (data) => readCredentials({ url: 'https://nb.test', token: 'abc', ...data }, 'Secret a/b');

  test.each(['https://nb.test/x', 'https://nb.test/x/api/', ' https://nb.test/x/\r\n'])(
    'may have the URL %j',
    (url) => {
      expect(open({ url }).url).toBe('https://nb.test/x');
    },
  );

  test.each([
    ['abc\r\n', 'Token abc'],
    ['\ufeffToken abc', 'Token abc'],
    ['nbt_a.b', 'Bearer nbt_a.b'],
  ])('may have the token %j', (token, header) => expect(open({ token }).authorization).toBe(header));

  test.each([
    ['url', undefined],
    ['url', 'hush.test:443'],
    ['url', 'https://me:hush@nb.test'],
    ['token', ''],
    ['token', 'hush\nx-other: 1'],
    ['ca.crt', 'hush'],
  ])('is refused for the %s %j, which is not repeated', (key, value) => {
    expect(() => open({ [key]: value })).toThrow(
      new RegExp(`^The key "${key}" of Secret a/b must be (?!.*hush)`),
    );
  });
});

describe('the plan', () => {
  const template = { cluster: 'east', pool: 'a', network: '', vrf: null, tenant: null, tags: [] };
  const address = parseCidr('10.0.0.1/24');
  const allocation = { address, pool: { subnet: address }, state: 'attached', owner: { ref: 'shop/web' } };
  function stored(author = {}, changes = {}) {
    const fields = fieldsFor(allocation, { ...template, ...author });
    return {
      ...fields,
      id: 1,
      address,
      status: { value: fields.status },
      assigned_object_id: null,
      ...changes,
    };
  }
  const NOTHING = { create: [], update: [], remove: [] };
  const plan = (found, more = {}) =>
    planChanges({ template, wanted: new Map(), spared: new Set(), found, ranges: [], ...more });
  const wanted = new Map([[formatAddress(address), allocation]]);

  test('removes a freed address, but not one that its node has yet to confirm', () => {
    expect(plan([stored()]).remove).toEqual([1]);
    expect(plan([stored()], { spared: new Set(['10.0.0.1']) })).toEqual(NOTHING);
  });

  test.each([
    ['of a cluster with a similar ID', stored({ cluster: 'east-2' })],
    ['of a pool in another address space', stored({ pool: 'b', network: 'other' })],
    ['that is on an interface', stored({}, { assigned_object_id: 7 })],
    ['that was copied from another VRF', stored({ vrf: 3 }, { vrf: null })],
    ['without its line in the comments', stored({}, { comments: 'Mine now' })],
  ])('neither removes nor changes an address %s', (_, object) => {
    expect(isForeign(object, template)).toBe(true);
    expect([plan([object]), plan([object], { wanted })]).toEqual([NOTHING, NOTHING]);
  });

  test('takes over the address of another pool in its address space only once it has given that', () => {
    expect(plan([stored({ pool: 'b' })])).toEqual(NOTHING);
    expect(plan([stored({ pool: 'b' })], { wanted })).toMatchObject({ ...NOTHING, update: [{ id: 1 }] });
  });

  test("makes no address in someone's range", () => {
    expect(plan([], { wanted }).create).toHaveLength(1);
    expect(plan([], { wanted, ranges: [{ family: 4, first: 0n, last: address.value }] })).toEqual(NOTHING);
  });

  test('keeps the end of a description, however long the names are', () => {
    const long = { ...template, pool: 'p'.repeat(253), cluster: 'c'.repeat(36) };
    const { description } = fieldsFor({ ...allocation, owner: { ref: `shop/${'w'.repeat(253)}` } }, long);
    expect([description.length, description.endsWith(signatureOf(long))]).toEqual([200, true]);
  });
});

test('a claim with a long name has one that fits NetBox', () => {
  const claim = {
    metadata: { namespace: 'a', name: 'n'.repeat(253) },
    spec: { type: 'vxlan', identifier: 5000 },
  };
  expect(claimRequester(claim, 'east').names.map(({ length }) => length)).toEqual([100]);
});

test('a burst puts a sync off until it pauses, but not for ever', () => {
  const bursts = new Bursts(5000);
  for (const atMs of [0, 900]) bursts.note('a', atMs);
  expect(bursts.waitMs('a', 1000)).toBe(900);
  bursts.note('a', 4800);
  expect([bursts.waitMs('a', 4900), bursts.waitMs('a', 5000), bursts.waitMs('a', 5001)]).toEqual([100, 0, 0]);
});

test("past a thousand, others' addresses are kept as runs, and too many runs are refused", () => {
  const pool = readPool({ metadata: { name: 'a' }, spec: { ranges: [{ cidr: '10.0.0.0/16' }] } });
  const holders = (length, step) =>
    Array.from({ length }, (_, n) => parseCidr('10.0.0.1/16').value + BigInt(n * step)).map((first) => ({
      family: 4,
      first,
      last: first,
      description: 'x',
    }));
  expect(externalEntries('netbox', pool, holders(20_000, 1)).slice(999)).toEqual([
    { source: 'netbox', address: '10.0.3.232', description: 'x' },
    { source: 'netbox', address: '10.0.3.233-10.0.78.32' },
  ]);
  expect(() => externalEntries('netbox', pool, holders(9001, 2))).toThrow('narrow its ranges');
});

describe('the reference has', () => {
  test.each(['l2vpns', 'l2vpnclaims'])('exactly the fields of %s', (plural) => {
    const { names, versions } = parse(read(`manifests/crds/integrations/${plural}.yaml`)).spec;
    const { properties } = versions[0].schema.openAPIV3Schema;
    const fields = ['spec', 'status'].flatMap((part) =>
      Object.keys(properties[part].properties).map((name) => `${part}.${name}`),
    );
    expect(new Set(captures(section(PAGE, names.kind), /`((?:spec|status)\.\w+)`/g))).toEqual(
      new Set(fields),
    );
  });

  test('every reason for a refusal', () => {
    const source = globSync('operator/integrations/{netbox,l2vpn}/*.ts', { cwd: ROOT }).map(read).join();
    const reasons = captures(source, /new Refusal\(\s*'(\w+)'/g);
    expect(reasons).toContain('RangeExhausted');
    expect(captures(section(PAGE, 'Reasons'), /`(\w+)`/g)).toEqual(expect.arrayContaining(reasons));
  });
});
