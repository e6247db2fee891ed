// The `openstack` integration against a real Keystone, Neutron and Octavia. It is one file, so that they start once.
import { beforeAll, describe, test, vi } from 'vitest';
import { startOpenStack } from '../../openstack/cloud.ts';
import { obstacle } from '../../openstack/install.ts';
import { addressCases } from './addresses.ts';
import { type Site, startSite } from './site.ts';

const LIMIT_MS = 900_000;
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
  let steady: Site;
  beforeAll(async () => {
    steady = await startSite(startOpenStack(), 'steady');
    await steady.setCredentials();
    await steady.startOperator();
  });

  describe.concurrent('addresses', () => addressCases(() => steady));
});
