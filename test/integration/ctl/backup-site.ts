// A namespace with its networks and pods, for the tests of backup and restore.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import {
  callPlugin,
  type Cluster,
  dist,
  type Json,
  networkConfig,
  RESERVATIONS,
  scratchDir,
  uniqueName,
} from '../../harness/index.ts';
import { ctlFor, networkStatus } from './ctl.ts';

export const G = 'whereabouts.cni.cncf.io';

/** Each record of a restore's report as one line, in order. Pools are left out unless they are a problem. */
export const linesOf = ({ records }: Json): string[] =>
  records
    .filter(({ kind, result }) => kind !== 'pool' || result === 'conflict')
    .map(({ name, result, reason }) => `${name} ${result}${reason ? `: ${reason}` : ''}`)
    .sort();

export const statefulSet = (name: string, replicas: number) => ({
  metadata: { name },
  spec: {
    replicas,
    selector: { matchLabels: { app: name } },
    template: { metadata: { labels: { app: name } }, spec: { containers: [{ name: 'c', image: 'none' }] } },
  },
});

/** Pods are cluster-wide to a restore, so each test has a range of its own. */
export async function siteIn(cluster: Cluster) {
  const ns = await cluster.createNamespace();
  const dir = scratchDir();
  const file = join(dir, 'backup.jsonl');
  const flatFile = join(dir, 'whereabouts.conf');
  writeFileSync(
    flatFile,
    JSON.stringify({ kubernetes: { kubeconfig: ns.kubeconfig }, state_dir: join(dir, 'state') }),
  );
  const ctl = ctlFor(ns);
  const sandboxes = new Map<string, Json>();

  /** A pod named like `set-0` is a StatefulSet's. Without `ips` it requests none. */
  async function start(name: string, ipam: Json, { claim = '', ips = '', reports = true } = {}) {
    const set = /^(.+)-\d+$/.exec(name)?.[1];
    const selection = [{ name: 'net', interface: 'net1', 'ipam-claim-reference': claim }];
    const pod = await ns.createPod(name, {
      node: 'node-1',
      annotations: claim ? { 'k8s.v1.cni.cncf.io/networks': JSON.stringify(selection) } : {},
      metadata: set && {
        ownerReferences: [{ apiVersion: 'apps/v1', kind: 'StatefulSet', name: set, uid: set }],
      },
    });
    const config = networkConfig({ ...ipam, configuration_path: flatFile }, { name: 'net' });
    const sandbox = { pod, config, containerId: uniqueName(name), env: { NODENAME: 'node-1' } };
    sandboxes.set(name, sandbox);
    const { json, stdout } = await callPlugin(dist('whereabouts'), {
      ...sandbox,
      args: ips ? { IP: ips } : {},
    });
    expect(json.ips, stdout).toBeDefined();
    const addresses: string[] = json.ips.map(({ address }) => address.split('/')[0]);
    if (reports) await ns.patch('pods', name, { metadata: { annotations: networkStatus('net', addresses) } });
    await ns.setPodStatus(name, { phase: 'Running' });
    return addresses.join();
  }

  async function stop(name: string) {
    const { exitCode, stdout } = await callPlugin(dist('whereabouts'), {
      ...sandboxes.get(name),
      command: 'DEL',
    });
    expect(exitCode, stdout).toBe(0);
    await ns.delete('pods', name);
  }

  return {
    ns,
    ctl,
    file,
    start,
    stop,
    /** Leaves a sticky address held for a pod that is away. */
    async hold(name: string, ipam: Json, ips = '') {
      const address = await start(name, { ...ipam, sticky: true }, { ips });
      await stop(name);
      return address;
    },
    claim: (name: string) =>
      ns.create('ipamclaims', { metadata: { name }, spec: { network: 'net', interface: 'net1' } }),
    backup: async () => expect(await ctl.text('backup', file, '--yes')).toMatchObject({ exitCode: 0 }),
    restore: (...flags: string[]) => ctl.json('restore', file, ...flags),
    /** Deletes every record, and the node's journal forgets nothing. */
    async lose() {
      for (const kind of ['ippools', RESERVATIONS, 'nodeslicepools'])
        await ns.request('DELETE', `/apis/${G}/v1alpha1/namespaces/${ns.name}/${kind}`);
    },
    /** Each entry and reservation with its owner. Sandboxes are told only from holds. */
    async stored() {
      const ownerOf = (id = '', podref = '') =>
        `${podref.replace(`${ns.name}/`, '')}${/hold:(sticky|rest|claim|retain)/.exec(id)?.[1].replace(/^/, ' ') ?? ''}`;
      const [pools, reservations] = await Promise.all([ns.list('ippools'), ns.list(RESERVATIONS)]);
      return [
        ...pools.flatMap(({ metadata, spec }) =>
          Object.entries<Json>(spec.allocations).map(
            ([key, { id, podref }]) => `${metadata.name}[${key}] ${ownerOf(id, podref)}`,
          ),
        ),
        ...reservations.map(({ metadata, spec }) => `${metadata.name} ${ownerOf('', spec.podref)}`),
      ].sort();
    },
  };
}
