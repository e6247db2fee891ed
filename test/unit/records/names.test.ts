import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseAddress, sameAddress } from '../../../lib/address/address.ts';
import { parseCidr } from '../../../lib/address/cidr.ts';
import { labelValue, poolName, slicePoolNames } from '../../../lib/records/names.ts';
import { reservationNames } from '../../../lib/store/format/reservation-names.ts';
import { address, anyName, seeded, subnet } from './samples.ts';

/** Kubernetes' rule for the name of a custom object. */
const isDnsSubdomain = (name: string) =>
  name.length <= 253 && name.split('.').every((label) => /^(?!-)[-a-z0-9]+(?<!-)$/.test(label));

test.each([
  ['', '10.20.0.9/24', undefined, '10.20.0.0-24'],
  ['blue', 'FD00:1::/64', undefined, 'blue-fd00-1---64'],
  ['blue', '10.20.0.16/28', 'w1.example.test', 'blue-w1.example.test-10.20.0.16-28'],
])('the pool of %j, %s and node %s has the name that the Go plugins use', (network, range, node, name) => {
  expect(poolName(network, parseCidr(range), node)).toBe(name);
});

test.each([
  ['', '10.20.0.1', ['10.20.0.1']],
  ['blue', 'fd00::1', ['blue-fd00--1', 'blue-fd00-0000-0000-0000-0000-0000-0000-0001']],
  ['', 'fd00::', ['fd00--0', 'fd00-0000-0000-0000-0000-0000-0000-0000']],
  ['', '::1', ['0000-0000-0000-0000-0000-0000-0000-0001']],
])("the reservation of %j and %s is upstream's where legal, and the fork's", (network, text, names) => {
  expect(reservationNames(network, parseAddress(text))).toEqual(names);
});

test('every name is legal, for any address, network and node', async () => {
  const property = fc.property(anyName, anyName, subnet, (network, other, range) => {
    const names = [
      poolName(network, range),
      poolName(network, range, other),
      ...reservationNames(network, range),
      ...slicePoolNames(network, other, range),
    ];
    expect(names.filter((name) => !isDnsSubdomain(name))).toEqual([]);
    expect(labelValue(other)).toMatch(/^(?![-_.])[-\w.]{1,63}(?<![-_.])$/);
  });
  await fc.assert(property, seeded);
});

test('two addresses of one network never share the name of a reservation', async () => {
  const property = fc.property(anyName, address, address, (network, a, b) => {
    fc.pre(!sameAddress(a, b));
    const names = [...reservationNames(network, a), ...reservationNames(network, b)];
    expect(new Set(names).size).toBe(names.length);
  });
  await fc.assert(property, seeded);
});

test('networks whose names differ only in what a name cannot hold stay apart', () => {
  const networks = ['blue-net', 'Blue-Net', 'blue_net', 'blue net', 'n'.repeat(300), 'n'.repeat(301)];
  const range = parseCidr('10.20.0.0/24');
  expect(new Set(networks.map((network) => poolName(network, range))).size).toBe(networks.length);
  expect(new Set(networks.map((network) => reservationNames(network, range)[0])).size).toBe(networks.length);
});
