// The ordinal-base annotation, on AddressPools and on inline ranges.
import { expect, test } from 'vitest';
import { networkConfig, startControlPlane } from '../harness/index.ts';
import { failure } from './direct-network.ts';
import { addressesOf, SET } from './named-pools.ts';
import { poolSite } from './pool-site.ts';
import { ALL_CRDS } from './swept-network.ts';

// AddressPools are cluster-wide, and other files' commands would list them.
const { cluster } = await startControlPlane({ crds: ALL_CRDS });

const based = (base, more = {}) => ({
  annotations: { 'whereabouts.cni.cncf.io/ordinal-base': base, ...more },
});
const member = (base) => ({ ...based(base), metadata: { ownerReferences: [SET] } });

test("gives a StatefulSet's replica and a Job's index their addresses from a pool", async () => {
  await using s = await poolSite(cluster);
  await s.create('a', {
    ranges: [{ cidr: '10.1.0.0/24' }, { cidr: 'fd00::/64' }],
    reserved: [{ address: '10.1.0.104' }],
  });
  const config = s.config(['a']);
  expect(addressesOf(await s.add('db-3', config, member('10.1.0.100, fd00::100')))).toEqual([
    '10.1.0.103',
    'fd00::103',
  ]);
  const job = based('10.1.0.50,10.8.0.1', { 'batch.kubernetes.io/job-completion-index': '12' });
  expect(addressesOf(await s.add('job-x', config, job))[0]).toBe('10.1.0.62');
  expect(await s.add('db-4', config, member('10.1.0.100'))).toMatchObject(failure(11, 'has it reserved'));
  expect(await s.add('other-2', config, member('10.1.0.101'))).toMatchObject(failure(11, 'belongs to pod'));
});

test.each(['ippool', 'address'])(
  'works on an inline range in the %s layout, inside its bounds or apart',
  async (layout) => {
    await using s = await poolSite(cluster, { agent: false });
    const config = networkConfig({ range: '10.1.0.0/24', range_end: '10.1.0.99', layout });
    expect(addressesOf(await s.add('db-1', config, member('10.1.0.50')))).toEqual(['10.1.0.51']);
    expect(addressesOf(await s.add('db-2', config, member('10.1.0.200')))).toEqual(['10.1.0.202']);
    expect(await s.add('db-3', config, member('10.1.0.98'))).toMatchObject(
      failure(7, 'ordinal 3 would get 10.1.0.101'),
    );
    expect(await s.add('db-55', config, member('10.1.0.200'))).toMatchObject(
      failure(7, 'would get 10.1.0.255'),
    );
    expect(await s.add('db-6', config, member('ten'))).toMatchObject(
      failure(7, 'ordinal-base "ten": not a list of IP addresses'),
    );
    expect(await s.add('web-7', config, based('10.1.0.50'))).toMatchObject(
      failure(7, 'the pod has no ordinal'),
    );
    expect((await s.records()).map(({ metadata }) => metadata.name)).toEqual(['10.1.0.202', '10.1.0.51']);
  },
);
