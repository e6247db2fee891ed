// Pods, and records of addresses that are in use before anything is timed.
import type { Json } from '../../harness/client.ts';
import type { Namespace } from '../../harness/cluster.ts';
import { containerIdOf } from '../../harness/plugin.ts';
import { inParallel, times } from '../in-bulk.ts';

export const createPods = (namespace: Namespace, prefix: string, count: number) =>
  inParallel(
    times(count, (index) => `${prefix}-${index}`),
    (name) => namespace.createPod(name, { node: 'node-0' }),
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

/** Removes every pool and reservation, so that what one workload leaves costs the next one nothing. */
export async function clear(namespace: Namespace) {
  for (const plural of ['ippools', 'overlappingrangeipreservations']) {
    const path = `/apis/whereabouts.cni.cncf.io/v1alpha1/namespaces/${namespace.name}/${plural}`;
    await namespace.request('DELETE', path);
  }
}
