import { expect } from 'vitest';
import {
  callPlugin,
  type Cluster,
  dist,
  eventually,
  type Json,
  Namespace,
  networkConfig,
  type OperatorFlags,
  type PluginCall,
  startOperator,
  writeKubeconfig,
} from '../../harness/index.ts';
import { flagsOf, render } from '../manifests/helm.ts';

export const G = 'whereabouts.cni.cncf.io';
export const NETWORK = 'k8s.v1.cni.cncf.io/service-network';
export const SELECTOR = `${G}/selector`;
export const STATUS = 'k8s.v1.cni.cncf.io/network-status';

export const recordsIn = (cluster: Cluster) => new Namespace(cluster.access, 'kube-system');

/** Applies the chart, and gives a way to run the operator with the chart's arguments and account. */
export async function installChart(cluster: Cluster, integrations: Json) {
  const { objects, operatorPod } = await render({ integrations, crds: { install: false } });
  // Nothing would answer the webhooks.
  await cluster.apply(objects.filter(({ kind }) => kind !== 'ValidatingWebhookConfiguration'));
  const token = await recordsIn(cluster).createToken(operatorPod.serviceAccountName);
  const kubeconfig = writeKubeconfig({ ...cluster.access, token });
  const own = Object.entries(flagsOf(operatorPod)).filter(([name]) =>
    /^(enable$|cluster-id|remote-endpoints-)/.test(name),
  );
  return (flags: OperatorFlags = {}) =>
    startOperator(
      cluster,
      { ...Object.fromEntries(own), 'leader-elect': false, 'webhook-port': 0, ...flags },
      { kubeconfig },
    );
}

export const readiness = (ready: boolean) => ({
  phase: 'Running',
  conditions: [{ type: 'Ready', status: ready ? 'True' : 'False' }],
});

type PodParts = {
  ready?: boolean;
  app?: string;
  spec?: Json;
  metadata?: Json;
  annotations?: Json;
  network?: string;
};

/** A namespace with the network `net`. With `ipam` it is ours, in an address space of its own; else another IPAM's. */
export async function team(cluster: Cluster, ipam?: Json) {
  const ns = await cluster.createNamespace();
  const records = recordsIn(cluster);
  const configOf = (keys: Json, name = 'net') =>
    networkConfig({ ...(!keys.pools && { network_name: ns.name }), ...keys }, { name });
  const define = (name: string, keys?: Json) => {
    const config = keys
      ? configOf(keys, name)
      : { cniVersion: '1.0.0', type: 'macvlan', ipam: { type: 'dhcp' } };
    const type = { apiVersion: 'k8s.cni.cncf.io/v1', kind: 'NetworkAttachmentDefinition' };
    return ns.apply({ ...type, metadata: { name }, spec: { config: JSON.stringify(config) } });
  };
  await define('net', ipam);

  const statusOf = (ips: string[], network = 'net') =>
    JSON.stringify([
      { name: 'primary', ips: ['10.244.0.9'], default: true },
      { name: `${ns.name}/${network}`, interface: 'net1', ips },
    ]);
  const report = (name: string, ips: string[]) =>
    ns.patch('pods', name, { metadata: { annotations: { [STATUS]: statusOf(ips) } } });

  /** A running pod that says it has these addresses. */
  async function pod(name: string, ips: string[], parts: PodParts = {}) {
    const { ready = true, app = 'db', spec, metadata, annotations, network } = parts;
    await ns.create('pods', {
      metadata: {
        name,
        labels: { app },
        annotations: { [STATUS]: statusOf(ips, network), ...annotations },
        ...metadata,
      },
      spec: { nodeName: 'node-1', containers: [{ name: 'main', image: 'none' }], ...spec },
    });
    return ns.setPodStatus(name, readiness(ready));
  }

  /** Calls the built plugin, and gives the bare addresses. */
  async function call(
    pod: Json,
    { keys = ipam, name = 'net', ...more }: PluginCall & { keys?: Json; name?: string } = {},
  ) {
    const config = configOf({ ...keys, kubernetes: { kubeconfig: records.kubeconfig } }, name);
    const env = { NODENAME: 'node-1' };
    const { exitCode, stdout, json } = await callPlugin(dist('whereabouts'), { pod, config, env, ...more });
    expect(exitCode, stdout).toBe(0);
    return json?.ips.map(({ address }: Json) => address.split('/')[0]);
  }

  /** A pod with addresses from the plugin, as Multus leaves it. */
  async function attach(name: string, parts?: PodParts) {
    const made = await pod(name, [], parts);
    await report(name, await call(made));
    return made;
  }

  const service = (name = 'db', spec: Json = {}, annotations: Json = {}, labels?: Json) =>
    ns.create('services', {
      metadata: { name, labels, annotations: { [NETWORK]: 'net', [SELECTOR]: 'app=db', ...annotations } },
      spec: { clusterIP: 'None', ports: [{ name: 'sql', port: 5432 }], ...spec },
    });
  const annotate = (annotations: Json, name = 'db') =>
    ns.patch('services', name, { metadata: { annotations } });
  const slices = (name = 'db') =>
    ns.list('endpointslices', {
      labelSelector: `kubernetes.io/service-name=${name},endpointslice.kubernetes.io/managed-by=${G}`,
    });
  const endpoints = async (name?: string): Promise<Json[]> =>
    (await slices(name)).flatMap((each) => each.endpoints ?? []);

  return {
    ...{ ns, records, define, pod, report, call, attach, service, annotate, slices, endpoints },
    /** Each is "POD ADDRESS". */
    expectListed: (wanted: string[], name?: string) =>
      eventually(async () => {
        const listed = (await endpoints(name)).map((each) => `${each.targetRef.name} ${each.addresses}`);
        expect(listed.sort()).toEqual(wanted.toSorted());
      }),
    expectCondition: (type: string, wanted: Json, name = 'db') =>
      eventually(async () => {
        const { conditions } = (await ns.get('services', name)).status;
        const found = conditions?.find((each: Json) => each.type === `${G}/${type}`);
        if (wanted) expect(found).toMatchObject(wanted);
        else expect(found).toBeUndefined();
        return found;
      }),
    expectWarning: (reason: string, words: string) =>
      eventually(async () =>
        expect(
          await ns.list('events', { fieldSelector: `reason=${reason},involvedObject.kind=Service` }),
        ).toContainEqual(
          expect.objectContaining({ type: 'Warning', message: expect.stringContaining(words) }),
        ),
      ),
  };
}
