import { randomUUID } from 'node:crypto';
import { formatAddress } from '../../lib/address/address.ts';
import { parseCidr } from '../../lib/address/cidr.ts';
import { reservationObject } from '../../lib/store/format/reservation.ts';
import { poolRef } from '../../lib/store/pool.ts';
import { RESERVATIONS } from '../harness/client.ts';
import type { Namespace } from '../harness/cluster.ts';
import type { ControlPlane } from '../harness/control-plane.ts';
import { containerIdOf, networkConfig } from '../harness/plugin.ts';
import { inParallel, times } from './in-bulk.ts';
import { preload } from './preload.ts';

type Population = {
  pods: number;
  pools: number;
  /** More pods, with no address of ours. */
  unrelated?: number;
  layout: string;
  labelsOf?: (index: number) => Record<string, string>;
};

export const upTo = (count: number) => times(count, (index) => index);

/** Running pods `pod-N` on the networks `netN`, and the records that the plugin would have written. */
export async function populate(
  plane: ControlPlane,
  ns: Namespace,
  { pods, pools, unrelated = 0, layout, labelsOf }: Population,
) {
  const rangeOf = (pool: number) => `10.${pool % 200}.0.0/16`;
  const poolNameOf = (pool: number) => `net${pool}-${rangeOf(pool).replace('/', '-')}`;
  const placeOf = (index: number) => ({ pool: index % pools, offset: Math.floor(index / pools) + 1 });

  const uids = times(pods + unrelated, () => randomUUID());

  function addressOf(index: number) {
    const { pool, offset } = placeOf(index);
    return { family: 4, value: BigInt(10 * 2 ** 24 + (pool % 200) * 2 ** 16 + offset) } as const;
  }

  function podOf(index: number) {
    const network = `net${placeOf(index).pool}`;
    const primary = formatAddress({ family: 4, value: BigInt(0x0af00000 + index) });
    const status = [
      { name: 'default', interface: 'eth0', ips: [primary], default: true },
      { name: `${ns.name}/${network}`, interface: 'net1', ips: [formatAddress(addressOf(index))] },
    ];
    const isOurs = index < pods;
    const annotations = {
      ...(isOurs && { 'k8s.v1.cni.cncf.io/networks': network }),
      'k8s.v1.cni.cncf.io/network-status': JSON.stringify(status.slice(0, isOurs ? 2 : 1), null, 4),
    };
    return {
      metadata: { name: `pod-${index}`, uid: uids[index], annotations, labels: labelsOf?.(index) },
      spec: { nodeName: `node-${index % 100}` },
      status: {
        phase: 'Running',
        podIP: primary,
        podIPs: [{ ip: primary }],
        conditions: [{ type: 'Ready', status: 'True' }],
      },
    };
  }

  const entryOf = (index: number) => ({
    id: containerIdOf(`pod-${index}`),
    podref: `${ns.name}/pod-${index}`,
    ifname: 'net1',
  });

  function reservationOf(index: number) {
    const [{ pool }, address] = [placeOf(index), addressOf(index)];
    const networkName = `net${pool}`;
    const home = poolRef({ networkName, subnet: parseCidr(rangeOf(pool))!, reservations: true });
    const place = { address, networkName, ...(layout === 'address' ? { home } : { pool: home.name }) };
    const details = { network: networkName, node: `node-${index % 100}`, podUid: uids[index] };
    const content = { ...entryOf(index), ...place, ...details, writtenAtMs: Date.now(), writer: 'bench' };
    return reservationObject({ metadata: { name: `${networkName}-${formatAddress(address)}` } }, content);
  }

  const { metadata, status } = podOf(0);
  const pod = await ns.createPod(metadata.name, {
    node: 'node-0',
    annotations: metadata.annotations,
    labels: metadata.labels,
    status,
  });
  uids[0] = pod.metadata.uid;
  await preload(plane, ns, pod, pods + unrelated - 1, (index) => podOf(index + 1));
  const reservation = await ns.create(RESERVATIONS, reservationOf(0));
  await preload(plane, ns, reservation, pods - 1, (index) => reservationOf(index + 1));
  await inParallel(upTo(pools), async (pool) => {
    const [range, name] = [rangeOf(pool), `net${pool}`];
    const config = JSON.stringify(networkConfig({ range, network_name: name }, { name }));
    await ns.create('NetworkAttachmentDefinition', { metadata: { name }, spec: { config } });
    if (layout === 'address') return;
    const own = upTo(pods).filter((index) => placeOf(index).pool === pool);
    const entries = own.map((index) => [placeOf(index).offset, entryOf(index)]);
    await ns.create('ippools', {
      metadata: { name: poolNameOf(pool) },
      spec: { range, allocations: Object.fromEntries(entries) },
    });
  });
}
