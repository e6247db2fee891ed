// The `openstack` integration against a real Keystone, Neutron and Octavia. It is one file, so that they start once.
import { beforeAll, describe, test, vi } from 'vitest';
import { type OpenStack, startOpenStack } from '../../openstack/cloud.ts';
import { obstacle } from '../../openstack/install.ts';
import { addressCases } from './addresses.ts';
import { balancerCases } from './balancers.ts';
import { faultCases } from './faults.ts';
import { type Site, startSite } from './site.ts';

const LIMIT_MS = 1_800_000;
vi.setConfig({ testTimeout: LIMIT_MS, hookTimeout: LIMIT_MS, maxConcurrency: 16 });

const reason = obstacle();
if (reason) {
  test('OpenStack can be started', ({ skip }) => {
    if (process.env.REQUIRE_OPENSTACK === '1') throw new Error(`REQUIRE_OPENSTACK is set, but ${reason}`);
    console.error(`NOT RUN: ${reason}`);
    skip(`NOT RUN: ${reason}`);
  });
}

describe.skipIf(reason)('OpenStack', () => {
  let openstack: Promise<OpenStack>;
  beforeAll(() => void (openstack = startOpenStack()));

  describe.concurrent('faults', () => {
    let site: Site;
    beforeAll(async () => void (site = await startSite(openstack, 'faulty')));
    faultCases(() => site);
  });

  describe.concurrent('with one operator', () => {
    let site: Site;
    beforeAll(async () => {
      site = await startSite(openstack, 'steady');
      await site.setCredentials();
      await site.startOperator();
    });
    describe('balancers', () => balancerCases(() => site));
    describe('addresses', () => addressCases(() => site));
  });
});
