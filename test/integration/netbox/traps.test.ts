// What the integrations rely on or guard against in NetBox. With a real one, this shows that the stand-in is like it.
import { randomInt } from 'node:crypto';
import { beforeAll, expect, test } from 'vitest';
import { uniqueName } from '../../harness/index.ts';
import { type NetBox, openNetBox } from '../../netbox/netbox.ts';

const [ADDRESSES, L2VPNS] = ['ipam/ip-addresses', 'vpn/l2vpns'];

let netbox: NetBox;
beforeAll(async () => {
  netbox = await openNetBox();
});

const newVrf = async (more = {}) =>
  (await netbox.create('ipam/vrfs', { name: uniqueName('vrf'), ...more })).id;
const newL2vpn = (more = {}) => netbox.createNamed(L2VPNS, { type: 'vxlan', ...more });

test('a bad token gets 403, and a path without its last slash gets a page of HTML', async () => {
  const refused = await netbox.request('GET', `${L2VPNS}/`, undefined, { authorization: 'Bearer nbt_a.b' });
  expect(refused).toMatchObject({ status: 403, body: { detail: 'Invalid v2 token' } });
  const lost = await netbox.request('POST', L2VPNS, {});
  expect([lost.status, lost.headers.get('content-type')]).toEqual([404, expect.stringContaining('html')]);
});

test('one duplicate fails a whole bulk request, unless its VRF allows duplicates', async () => {
  const [strict, lax] = [await newVrf(), await newVrf({ enforce_unique: false })];
  const post = (vrf, ...addresses) =>
    netbox.request(
      'POST',
      `${ADDRESSES}/`,
      addresses.map((address) => ({ address, vrf })),
    );
  for (const vrf of [strict, lax]) await post(vrf, '10.9.0.2/24');
  expect(await post(strict, '10.9.0.1/24', '10.9.0.2/32')).toMatchObject({
    status: 400,
    body: [{}, { address: [expect.stringContaining('Duplicate IP address')] }],
  });
  expect(await netbox.list(ADDRESSES, { vrf_id: strict })).toHaveLength(1);
  expect((await post(lax, '10.9.0.2/24')).status).toBe(201);
  const everywhere = await netbox.list(ADDRESSES, { address: '10.9.0.2' });
  expect(everywhere.map(({ vrf }) => vrf?.id)).toEqual(expect.arrayContaining([strict, lax]));
});

test("a prefix's ranges leave out one that reaches beyond it", async () => {
  const vrf = await newVrf();
  await netbox.create('ipam/ip-ranges', { vrf, start_address: '10.9.0.250/16', end_address: '10.9.1.5/16' });
  expect(await netbox.list('ipam/ip-ranges', { vrf_id: vrf, parent: '10.9.0.0/24' })).toEqual([]);
  expect(await netbox.list('ipam/ip-ranges', { vrf_id: vrf })).toHaveLength(1);
});

test('an unknown filter is ignored, and that of a custom field matches a part', async () => {
  const { name } = await netbox.createField(uniqueName('field').replace('-', '_'));
  const { id } = await newL2vpn({ custom_fields: { [name]: 'abcdef' } });
  await newL2vpn();
  expect(await netbox.list(L2VPNS, { [`cf_${name}`]: 'cd' })).toMatchObject([{ id }]);
  expect((await netbox.list(L2VPNS, { cf_unknown: 'cd' })).length).toBeGreaterThan(1);
  await expect(newL2vpn({ custom_fields: { unknown: 'x' } })).rejects.toThrow(/400 .*custom_fields.*unknown/);
});

test('L2VPNs can share an identifier, but neither a name nor a slug', async () => {
  const identifier = randomInt(1, 4000);
  const { name, slug } = await newL2vpn({ identifier });
  expect(await newL2vpn({ identifier })).toMatchObject({ identifier });
  await expect(newL2vpn({ name })).rejects.toThrow(/400 {"name":.*already exists/);
  await expect(newL2vpn({ slug })).rejects.toThrow(/400 {"slug":.*already exists/);
});

test('of creates that race for one slug, one wins', async () => {
  const slug = uniqueName('slug');
  const results = await Promise.allSettled(Array.from({ length: 8 }, () => newL2vpn({ slug })));
  expect(results.filter(({ status }) => status === 'fulfilled')).toHaveLength(1);
});

test('a write with a stale ETag gets 412', async () => {
  const { id } = await newL2vpn();
  const path = `${L2VPNS}/${id}/`;
  const headers = { 'if-match': (await netbox.request('GET', path)).headers.get('etag') };
  expect((await netbox.request('PATCH', path, { description: 'a' }, headers)).status).toBe(200);
  expect((await netbox.request('PATCH', path, { description: 'b' }, headers)).status).toBe(412);
  expect((await netbox.request('DELETE', path, undefined, headers)).status).toBe(412);
});

test('a deletion between two pages hides an object, unless they go by a cursor', async () => {
  for (const [paging, last] of [
    [{}, 3],
    [{ start: 0 }, 2],
  ]) {
    const vrf = await newVrf();
    const [first] = await netbox.create(
      ADDRESSES,
      [1, 2, 3].map((n) => ({ vrf, address: `10.9.0.${n}/24` })),
    );
    const query = new URLSearchParams({ vrf_id: vrf, limit: 1, ...paging });
    const { next } = (await netbox.request('GET', `${ADDRESSES}/?${query}`)).body;
    await netbox.delete(ADDRESSES, first.id);
    const { results } = (await netbox.request('GET', ADDRESSES + '/' + new URL(next).search)).body;
    expect(results).toMatchObject([{ address: `10.9.0.${last}/24` }]);
  }
});
