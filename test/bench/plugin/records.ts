// Pods, and records of addresses that are in use before anything is timed.
import { formatAddress } from '../../../lib/address/address.ts';
import { parseCidr } from '../../../lib/address/cidr.ts';
import { reservationObject } from '../../../lib/store/format/reservation.ts';
import { poolRef } from '../../../lib/store/pool.ts';
import type { Json } from '../../harness/client.ts';
import type { Namespace } from '../../harness/cluster.ts';
import { containerIdOf } from '../../harness/plugin.ts';
import { inParallel, times } from '../in-bulk.ts';

export const createPods = (namespace: Namespace, prefix: string, count: number, nodes = 1) =>
  inParallel(
    times(count, (index) => `${prefix}-${index}`),
    (name, index) => namespace.createPod(name, { node: `node-${index % nodes}` }),
  );

/** Gives each pod one of the lowest addresses of an IPv4 range, stored as the Go plugins store it. */
export async function hold(namespace: Namespace, range: string, pods: Json[], sliceNode?: string) {
  const owners = pods.map(({ metadata }) => ({
    podref: `${metadata.namespace}/${metadata.name}`,
    ifname: 'net1',
  }));
  const [a, b, c] = range.split('.').map(Number);
  const addressAt = (offset: number) => [a, b, c + (offset >> 8), offset & 255].join('.');
  const entries = owners.map((owner, index) => [index + 1, { id: containerIdOf(owner.podref), ...owner }]);
  await namespace.create('ippools', {
    metadata: { name: (sliceNode ? `${sliceNode}-` : '') + range.replace('/', '-') },
    spec: { range, allocations: Object.fromEntries(entries) },
  });
  await inParallel(owners, (spec, index) =>
    namespace.create('overlappingrangeipreservations', { metadata: { name: addressAt(index + 1) }, spec }),
  );
}

/** The sole record of a range's `index`th address, for a pod of another node. */
export function soleRecordOf(range: string, index: number, { namespace, name, uid }: Json) {
  const subnet = parseCidr(range)!;
  const address = { family: subnet.family, value: subnet.value + BigInt(index + 1) };
  const owner = { id: containerIdOf(name), podref: `${namespace}/${name}`, ifname: 'net1', podUid: uid };
  const facts = {
    address,
    home: poolRef({ networkName: '', subnet, reservations: true }),
    networkName: '',
    network: 'net0',
    node: `other-${index % 1000}`,
    writtenAtMs: Date.now(),
    writer: name,
  };
  return reservationObject({ metadata: { name: formatAddress(address) } }, { ...owner, ...facts });
}

/** As `hold`, in the address layout. */
export const holdAsRecords = (namespace: Namespace, range: string, pods: Json[]) =>
  inParallel(pods, ({ metadata }, index) =>
    namespace.create('overlappingrangeipreservations', soleRecordOf(range, index, metadata)),
  );

/** Removes every pool and reservation, so that what one workload leaves costs the next one nothing. */
export async function clear(namespace: Namespace) {
  for (const plural of ['ippools', 'overlappingrangeipreservations']) {
    const path = `/apis/whereabouts.cni.cncf.io/v1alpha1/namespaces/${namespace.name}/${plural}`;
    await namespace.request('DELETE', path);
  }
}
