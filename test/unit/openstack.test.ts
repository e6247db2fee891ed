// What the tests against a real OpenStack cannot reach, or only slowly.
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { formatCidr, parseCidr, spanOf } from '../../lib/address/cidr.ts';
import { union } from '../../lib/address/spans.ts';
import { ServerError } from '../../operator/integrations/common/server.ts';
import { blocksOf } from '../../operator/integrations/openstack/addresses/range-blocks.ts';
import { Pace } from '../../operator/integrations/openstack/balancers/pace.ts';
import { nextStep } from '../../operator/integrations/openstack/balancers/steps.ts';
import { wantedFor } from '../../operator/integrations/openstack/balancers/wanted.ts';
import { readCloud } from '../../operator/integrations/openstack/cloud/clouds-yaml.ts';
import { endpointIn, Session } from '../../operator/integrations/openstack/cloud/session.ts';
import {
  balancerName,
  poolsOn,
  PoolTags,
  serviceOfBalancer,
} from '../../operator/integrations/openstack/tags.ts';

const auth = {
  auth_url: 'https://keystone.test/identity/',
  username: 'u',
  password: 'hunter2',
  project_name: 'p',
};
const filesOf = (cloud, more = {}) => ({ 'clouds.yaml': stringify({ clouds: { a: cloud, ...more } }) });

describe('clouds.yaml', () => {
  test('a password is taken as written, and domains have defaults', () => {
    const text = stringify({
      clouds: { a: { auth: { ...auth, project_domain_name: 'D' }, interface: 'internalURL' } },
    });
    expect(readCloud({ 'clouds.yaml': text.replace('hunter2', '0123') })).toEqual({
      identityUrl: 'https://keystone.test/identity/v3',
      interface: 'internal',
      secret: '0123',
      auth: {
        identity: {
          methods: ['password'],
          password: { user: { name: 'u', domain: { id: 'default' }, password: '0123' } },
        },
        scope: { project: { name: 'p', domain: { name: 'D' } } },
      },
    });
  });

  test('an application credential names no project, even if the file does', () => {
    const credential = { application_credential_name: 'n', application_credential_secret: 's', user_id: 'i' };
    expect(readCloud(filesOf({}, { b: { auth: { ...auth, ...credential } } }), 'b').auth).toEqual({
      identity: {
        methods: ['application_credential'],
        application_credential: { name: 'n', secret: 's', user: { id: 'i' } },
      },
    });
  });

  test.each([
    [{}, 'no such key'],
    [{ 'clouds.yaml': 'clouds:\n  a: { password: "hunter2 }' }, 'not YAML'],
    [{ 'clouds.yaml': 'clouds:\n  a: { password: *hunter2 }' }, 'in quotes'],
    [{ 'clouds.yaml': 'hunter2' }, 'no "clouds" section'],
    [filesOf({ auth }, { b: {} }), 'found: a, b'],
    [filesOf({ auth: { ...auth, auth_url: 'hunter2' } }), 'auth.auth_url'],
    [filesOf({ auth: { ...auth, auth_url: 'https://u:hunter2@keystone.test' } }), 'remove them'],
    [filesOf({ auth: { ...auth, password: ['hunter2'] } }), 'auth.password'],
    [filesOf({ auth: { ...auth, project_name: undefined } }), 'project_id or project_name'],
    [filesOf({ auth, auth_type: 'v3oidcpassword' }), 'auth_type'],
    [filesOf({ auth, cacert: '/etc/ssl/cloud.pem' }), 'under the key "cloud.pem"'],
  ])('a bad one is refused without its secret: %#', (files, text) => {
    expect(() => readCloud(files)).toThrow(text);
    expect(() => readCloud(files)).not.toThrow('hunter2');
  });
});

const endpoint = (region_id: string, face: string, url: string) => ({ region_id, interface: face, url });
const catalog = [
  {
    type: 'network',
    endpoints: [
      endpoint('A', 'public', 'https://a/'),
      endpoint('B', 'public', 'https://b/v2.0'),
      endpoint('B', 'internal', 'http://c/n'),
    ],
  },
];

test('an endpoint is chosen by region and interface, and never guessed', () => {
  const find = (region?: string, face = 'public') =>
    endpointIn(catalog, 'network', { region, interface: face });
  expect([find('A'), find('B'), find(undefined, 'internal')]).toEqual([
    'https://a/v2.0',
    'https://b/v2.0',
    'http://c/n/v2.0',
  ]);
  expect(() => find()).toThrow(
    'more than one public endpoint of Neutron; found: public in A, public in B, internal in B',
  );
  expect(() => find('C')).toThrow('no public endpoint of Neutron in C');
});

describe('a session', () => {
  function fake(status = 201) {
    const state = { nowMs: 0, logins: 0 };
    const body = {
      token: { issued_at: '2030-01-01T00:00:00.000000Z', expires_at: '2030-01-01T01:00:00.000000Z', catalog },
    };
    const call = async () => ({ status, body, headers: { 'x-subject-token': `token-${++state.logins}` } });
    const config = readCloud(filesOf({ auth, region_name: 'A' }));
    const session = new Session(
      config,
      ({ headers }) => ({ call, headers }) as never,
      () => state.nowMs,
    );
    const tokenAt = (minutes: number) => {
      state.nowMs = minutes * 60_000;
      return session.use('network', async (server) => server['headers']['x-auth-token']);
    };
    return { state, session, tokenAt };
  }

  test('shares a token, and replaces it before it ends', async () => {
    const { tokenAt } = fake();
    expect(await Promise.all([tokenAt(0), tokenAt(0)])).toEqual(['token-1', 'token-1']);
    expect([await tokenAt(47), await tokenAt(49)]).toEqual(['token-1', 'token-2']);
  });

  test('gives up when a new token is refused too', async () => {
    const { session, state } = fake();
    await expect(session.use('network', () => Promise.reject(new ServerError('no', 401)))).rejects.toThrow(
      'no',
    );
    expect(state.logins).toBe(2);
  });

  test('does not repeat a wrong password at once', async () => {
    const { tokenAt, state } = fake(401);
    for (const minutes of [0, 0.5, 1.1])
      await expect(tokenAt(minutes)).rejects.toThrow('refuses the credentials');
    expect(state.logins).toBe(2);
  });
});

test("a range's blocks hold it and no other host", () => {
  const subnet = parseCidr('10.0.0.0/24')!;
  const blocks = (first: number, last: number) =>
    blocksOf({ subnet, bounds: { first: subnet.value + BigInt(first), last: subnet.value + BigInt(last) } });
  expect([blocks(1, 254), blocks(128, 254), blocks(8, 19)].map((each) => each.map(formatCidr))).toEqual([
    ['10.0.0.0/24'],
    ['10.0.0.128/25'],
    ['10.0.0.8/29', '10.0.0.16/30'],
  ]);
  const host = fc.integer({ min: 2, max: 253 });
  fc.assert(
    fc.property(host, host, (a, b) => {
      const [first, last] = [Math.min(a, b), Math.max(a, b)];
      expect(union(blocks(first, last).map(spanOf))).toEqual([
        { first: subnet.value + BigInt(first), last: subnet.value + BigInt(last) },
      ]);
    }),
  );
});

test("tags fit Neutron's limit and lead back to their pool, and only for their own cluster", () => {
  const [id, name] = ['c'.repeat(36), 'p'.repeat(253)];
  const tags = new PoolTags(id, name);
  const port = {
    tags: [...tags.ofPort, tags.markOf(crypto.randomUUID(), 'pair')],
    description: tags.unfinished,
  };
  expect(Math.max(...[...port.tags, port.description].map(({ length }) => length))).toBeLessThan(256);
  expect(poolsOn(port, id).map((pool) => new PoolTags(id, pool).areOn(port))).toEqual([true, true, true]);
  expect(poolsOn(port, id.slice(1))).toEqual([]);
  expect(['a', 'b'].map((cluster) => serviceOfBalancer(cluster, balancerName('a', 'ns/web')))).toEqual([
    'ns/web',
    undefined,
  ]);
});

test('waits start at a second and grow by a fifth, until the time-out after five minutes', () => {
  const pace = new Pace();
  const waits = [pace.wrote(0)];
  let nowMs = waits[0];
  for (let next = pace.busy(nowMs, nowMs); !next.timedOut; next = pace.busy(nowMs, nowMs)) {
    waits.push(next.waitMs);
    nowMs += next.waitMs;
  }
  expect(waits).toEqual(waits.map((_, index) => expect.closeTo(1000 * 1.2 ** index)));
  expect(Math.round(nowMs / 60_000)).toBe(5);
  expect([0, 1, 10_000, 10_001].map((atMs) => pace.beforeRepair(atMs))).toEqual([0, 9999, 0, 19_999]);
});

describe("a balancer's next step", () => {
  const part = (id: string, more = {}) => ({
    id,
    name: 'TCP-80',
    tags: ['ours'],
    provisioning_status: 'ACTIVE',
    admin_state_up: true,
    ...more,
  });
  const member = (address: string, more = {}) =>
    part(address, { address, protocol_port: 8080, weight: 1, backup: false, ...more });
  const endpoints = [
    { address: 'fd00::1', family: 6, ready: true, ports: [{ name: '', protocol: 'TCP', port: 8080 }] },
  ];
  const wanted = (spec = {}, subnet?: string) =>
    wantedFor(
      { metadata: { name: 'web' }, spec: { ipFamilies: ['IPv6'], ports: [{ port: 80 }], ...spec } },
      endpoints as never,
      () => subnet,
    );
  const MONITOR = { delay: 5, timeout: 3, max_retries: 1 };
  const step = ({ pool = {}, listener = {}, asked = wanted() }) => {
    const parts = {
      listeners: [part('l', { default_pool_id: 'p', ...listener })],
      pools: [
        part('p', {
          lb_algorithm: 'ROUND_ROBIN',
          members: [member('fd00:0::1')],
          monitor: part('m', MONITOR),
          ...pool,
        }),
      ],
    };
    return nextStep(part('b'), asked, parts as never, 'ours');
  };
  const ERROR = { provisioning_status: 'ERROR' };

  test('is none when only spellings differ', () => {
    expect(
      step({
        listener: { allowed_cidrs: ['fd00:0::/64'] },
        asked: wanted({ loadBalancerSourceRanges: [' fd00::5/64'] }),
      }),
    ).toBeUndefined();
  });

  test.each([
    [{ listener: ERROR }, { method: 'DELETE', path: 'listeners/l', repairs: true }],
    [{ pool: ERROR }, { method: 'DELETE', path: 'pools/p', repairs: true }],
    [{ pool: { monitor: part('m', ERROR) } }, { method: 'DELETE', path: 'healthmonitors/m', repairs: true }],
    [{ pool: { members: [member('fd00::1', ERROR)] } }, { body: { members: [] }, repairs: true }],
    [{ listener: { default_pool_id: null } }, { body: { listener: { default_pool_id: 'p' } } }],
    [{ listener: { admin_state_up: false } }, { body: { listener: { admin_state_up: true } } }],
    [
      { asked: wanted({ sessionAffinity: 'ClientIP' }) },
      { body: { pool: { session_persistence: { type: 'SOURCE_IP' } } } },
    ],
    [
      { pool: { members: [member('fd00::9', { tags: [], weight: 7 })] }, asked: wanted({}, 'other') },
      {
        body: {
          members: [
            { address: 'fd00::1', subnet_id: 'other', tags: ['ours'] },
            { address: 'fd00::9', weight: 7 },
          ],
        },
      },
    ],
  ])('mends drift: %j', (given, expected) => expect(step(given)).toMatchObject(expected));

  test("deletes no part of someone else's", () => {
    const given = { listener: { tags: [] }, pool: { members: [member('fd00::9', { tags: [] })] } };
    expect(step({ ...given, asked: wanted({ ports: [] }) })).toBeUndefined();
  });

  test('never opens to everyone a balancer that was to be closed', () => {
    expect(() => wanted({ loadBalancerSourceRanges: ['10.0.0.0/8'] })).toThrow('no IPv6 range');
  });
});
