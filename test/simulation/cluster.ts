import { type Address, formatAddress } from '../../lib/address/address.ts';
import { formatCidr } from '../../lib/address/cidr.ts';
import { readPool } from '../../lib/pools/pool.ts';
import { RECLAIM_POLICY } from '../../lib/records/claim.ts';
import { POD_ANNOTATIONS } from '../../lib/records/pod.ts';
import { RELEASE_MARK, type ReleaseMark, withReleaseMark } from '../../lib/records/release-mark.ts';
import type { PoolRef } from '../../lib/store/pool.ts';
import type { Json } from '../harness/client.ts';
import type { ApiServer } from './api-server.ts';
import type { Plan, PodPlan } from './plan.ts';

export const NAMESPACE = 'system';
export const POD_NAMESPACE = 'apps';

export const nodeName = (index: number) => `n${index}`;
export const isStateful = (pod: string) => pod.startsWith('db-');
export const isRetained = (claim: string) => claim.startsWith('kept');
/** A claim serves one network. */
export const claimOf = ({ claim, networks }: PodPlan) => claim && `${claim}.${networks[0]}`;

export const configOf = ({ networks }: Plan, name: string) =>
  JSON.stringify({
    cniVersion: '1.1.0',
    name,
    type: 'macvlan',
    ipam: { type: 'whereabouts', ...networks[name] },
  });

const inApps = (plural: string, name: string) => ({ plural, namespace: POD_NAMESPACE, name });

/** What users and the rest of Kubernetes do to the objects that the allocator reads. */
export class Cluster {
  readonly #server: ApiServer;

  constructor(server: ApiServer, plan: Plan) {
    this.#server = server;
    this.define(plan);
    const nodes = plan.nodes.map((_, index) => nodeName(index));
    for (const name of nodes) server.put({ plural: 'nodes', name }, {});
    const allocations = nodes.map((name, index) => ({
      nodeName: name,
      sliceRange: `10.0.0.${index * 8}/29`,
    }));
    server.put(
      { plural: 'nodeslicepools', namespace: NAMESPACE, name: 'sliced' },
      { spec: { range: '10.0.0.0/27', sliceSize: '/29' }, status: { allocations } },
    );
  }

  define(plan: Plan): void {
    for (const name of Object.keys(plan.networks))
      this.#server.put(inApps('network-attachment-definitions', name), {
        spec: { config: configOf(plan, name) },
      });
  }

  rangesOfPools() {
    return this.#server
      .all('addresspools')
      .map(readPool)
      .flatMap((pool) => ('ranges' in pool ? pool.ranges : []));
  }

  /** The UID of the pod of that name, unless it has finished. */
  runningUid(name: string): string | undefined {
    const pod = this.#server.find(inApps('pods', name));
    return pod?.status.phase === 'Succeeded' ? undefined : pod?.metadata.uid;
  }

  /** Marks the pod, or the pool if the owner is no pod. */
  markReleased(pod: string | undefined, pool: PoolRef, mark: ReleaseMark): void {
    const target = pod ? inApps('pods', pod) : { plural: 'ippools', namespace: NAMESPACE, name: pool.name };
    const empty = { metadata: {}, spec: { range: formatCidr(pool.subnet), allocations: {} } };
    const object = this.#server.find(target) ?? (pod ? undefined : empty);
    if (!object) return;
    const annotations = {
      ...object.metadata.annotations,
      [RELEASE_MARK]: withReleaseMark(object.metadata, mark),
    };
    this.#server.put(target, { ...object, metadata: { ...object.metadata, annotations } });
  }

  lists(claim: string, address: Address & { prefix: number }): boolean {
    return this.claim(claim)?.status?.ips.includes(formatCidr(address)) ?? false;
  }

  /** Replaces any pod of that name, and returns the new one's UID. */
  createPod(name: string, plan: PodPlan): string {
    this.deletePod(name);
    const claim = claimOf(plan);
    if (claim && !this.#server.find(inApps('ipamclaims', claim))) {
      const annotations = { [RECLAIM_POLICY]: isRetained(claim) ? 'Retain' : 'Delete' };
      this.#server.put(inApps('ipamclaims', claim), {
        metadata: { annotations },
        spec: { network: plan.networks[0] },
      });
    }
    const selections = plan.networks.map((network, index) => ({
      name: network,
      'ipam-claim-reference': index === 0 ? claim : undefined,
    }));
    const metadata = {
      annotations: { [POD_ANNOTATIONS.networks]: JSON.stringify(selections) },
      ...(isStateful(name) && { ownerReferences: [this.#growSet(name)] }),
    };
    const pod = { metadata, spec: { nodeName: nodeName(plan.node) }, status: { phase: 'Pending' } };
    return this.#server.put(inApps('pods', name), pod).metadata.uid;
  }

  pod(name: string): Json {
    return this.#server.find(inApps('pods', name));
  }

  deletePod(name: string): void {
    this.#remove('pods', name);
  }

  finishPod(name: string): void {
    this.#edit('pods', name, (pod) => ({ ...pod, status: { phase: 'Succeeded' } }));
  }

  /** Writes the network status, as Multus does after a sandbox's ADDs. */
  report(
    name: string,
    interfaces: { network: string; ifName: string; addresses: readonly Address[] }[],
  ): void {
    const status = interfaces.map(({ network, ifName, addresses }) => ({
      name: `${POD_NAMESPACE}/${network}`,
      interface: ifName,
      ips: addresses.map(formatAddress),
    }));
    this.#edit('pods', name, (pod) => {
      const annotations = {
        ...pod.metadata.annotations,
        [POD_ANNOTATIONS.networkStatus]: JSON.stringify(status),
      };
      return { ...pod, metadata: { ...pod.metadata, annotations }, status: { phase: 'Running' } };
    });
  }

  reports(name: string, addresses: readonly Address[]): boolean {
    const status = this.#server.find(inApps('pods', name))?.metadata.annotations[
      POD_ANNOTATIONS.networkStatus
    ];
    return addresses.every((address) => status?.includes(`"${formatAddress(address)}"`));
  }

  deleteClaim(name: string): void {
    this.#remove('ipamclaims', name);
  }

  claim(name: string): Json {
    return this.#server.find(inApps('ipamclaims', name));
  }

  scaleSet(replicas: (now: number) => number): void {
    this.#edit('statefulsets', 'db', (set) => ({ ...set, spec: { replicas: replicas(set.spec.replicas) } }));
  }

  empty(): void {
    for (const plural of ['pods', 'statefulsets', 'ipamclaims'])
      for (const { metadata } of this.#server.all(plural)) this.#remove(plural, metadata.name);
  }

  #growSet(pod: string) {
    const target = inApps('statefulsets', 'db');
    const { uid } = (this.#server.find(target) ?? this.#server.put(target, { spec: { replicas: 0 } }))
      .metadata;
    this.scaleSet((now) => Math.max(now, ordinalOf(pod) + 1));
    return { apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'db', uid, controller: true };
  }

  #edit(plural: string, name: string, edit: (object: Json) => Json): void {
    const object = this.#server.find(inApps(plural, name));
    if (object) this.#server.put(inApps(plural, name), edit(object));
  }

  #remove(plural: string, name: string): void {
    this.#edit(plural, name, () => undefined);
  }
}

export const ordinalOf = (pod: string) => Number(pod.split('-')[1]);
