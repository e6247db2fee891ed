import { expect, test } from 'vitest';
import { claimReferences, POD_ANNOTATIONS } from '../../../lib/records/pod.ts';

const claimsOf = (selections, status) =>
  Object.fromEntries(
    claimReferences({
      metadata: {
        namespace: 'shop',
        annotations: {
          [POD_ANNOTATIONS.networks]: JSON.stringify(selections),
          [POD_ANNOTATIONS.networkStatus]: JSON.stringify(
            Object.entries(status).map(([ifName, name]) => ({ name, interface: ifName })),
          ),
        },
      },
    }),
  );
const claimed = (name, claim, more = {}) => ({ name, 'ipam-claim-reference': claim, ...more });

test('without a network status, a claim is on the interface of its position', () => {
  expect(claimsOf([{ name: 'a' }, claimed('b', 'vm')], {})).toEqual({ net2: 'vm' });
});

test('the network status shows how far default networks have shifted the selections', () => {
  const selections = [
    claimed('a', 'one'),
    claimed('a', 'two', { interface: 'net9' }),
    { name: 'b', namespace: 'x' },
  ];
  const status = { eth0: 'calico', net1: 'kube-system/extra', net2: 'shop/a', net9: 'shop/a', net4: 'x/b' };
  expect(claimsOf(selections, status)).toEqual({ net2: 'one', net9: 'two' });
  expect(claimsOf(selections.slice(0, 2), status)).toEqual({ net2: 'one', net9: 'two' });
});

test('a default network that the pod also selects does not get the claim', () => {
  expect(claimsOf([claimed('a', 'vm')], { net1: 'shop/a', net2: 'shop/a' })).toEqual({ net2: 'vm' });
});
