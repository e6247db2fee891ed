import { expect } from 'vitest';
import { type Cluster, eventually, type Json, networkConfig, uniqueName } from '../harness/index.ts';

export const SET = { apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'db', uid: 'set' };

/** AddressPools are cluster-wide, so each case has names and an address space of its own. */
export function namedPools(cluster: Cluster) {
  const networkName = uniqueName('space');
  const nameOf = (short: string) => `${networkName}-${short}`;
  const get = (short: string) => cluster.get('addresspools', nameOf(short));
  return {
    networkName,
    nameOf,
    get,
    create: (short: string, spec: Json) =>
      cluster.create('addresspools', { metadata: { name: nameOf(short) }, spec: { networkName, ...spec } }),
    edit: (short: string, spec: Json) => cluster.patch('addresspools', nameOf(short), { spec }),
    config: (shorts: string[], ipam: Json = {}) => networkConfig({ pools: shorts.map(nameOf), ...ipam }),
    expectStatus: (short: string, status: Json) =>
      eventually(async () => expect((await get(short)).status).toMatchObject(status)),
    condition: async (short: string, type: string) =>
      (await get(short)).status?.conditions.find((each: Json) => each.type === type),
  };
}

/** The bare addresses of a call that must have succeeded. */
export function addressesOf({ exitCode, stdout, json }: Json): string[] {
  expect(exitCode, stdout).toBe(0);
  return json.ips.map(({ address }: Json) => address.split('/')[0]);
}

export const one = (address: string, more: Json = {}) => ({
  cidr: `${address.replace(/\d+$/, '0')}/24`,
  start: address,
  end: address,
  ...more,
});
