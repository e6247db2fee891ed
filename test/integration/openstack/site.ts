// A cluster whose operator has the chart's permissions, and talks to one project through a proxy.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { stringify } from 'yaml';
import {
  CRDS,
  eventually,
  FOREIGN_CRDS,
  type Json,
  Namespace,
  type Operator,
  scratchDir,
  startControlPlane,
  startOperator,
  startProxy,
  writeKubeconfig,
} from '../../harness/index.ts';
import type { OpenStack } from '../../openstack/cloud.ts';
import { startCloudProxy } from '../../openstack/proxy.ts';
import { ctlFor } from '../ctl/ctl.ts';
import { flagsOf, render } from '../manifests/helm.ts';

export const G = 'whereabouts.cni.cncf.io';
const SECRET = 'whereabouts-openstack';
const KINDS = /^(ServiceAccount|Deployment|(Cluster)?Role(Binding)?)$/;

/** After a miss it leaves the servers to the operator for twice as long as it had them. */
export function soon<T>(attempt: () => T | Promise<T>) {
  const politely = async () => {
    const startedMs = performance.now();
    try {
      return await attempt();
    } catch (error) {
      await sleep(Math.min(2 * (performance.now() - startedMs), 5000));
      throw error;
    }
  };
  return eventually(politely, { timeoutMs: 480_000, intervalMs: 500 });
}

export async function startSite(starting: Promise<OpenStack>, clusterId: string) {
  const { cluster } = await startControlPlane({ crds: [CRDS, FOREIGN_CRDS] });
  const chart = await render({ integrations: { clusterID: clusterId, openstack: { enabled: true } } });
  const home = new Namespace(cluster.access, 'kube-system');
  await home.apply(chart.objects.filter(({ kind }) => KINDS.test(kind)));
  const token = await home.createToken(chart.operatorPod.serviceAccountName);

  const openstack = await starting;
  const project = await openstack.createProject();
  const [proxy, apiProxy] = [
    await startCloudProxy(openstack.urls),
    await startProxy({ ...cluster.access, token }),
  ];
  const cloud = {
    ...project.cloud,
    auth: { ...project.cloud.auth, auth_url: proxy.authUrl },
    cacert: '/etc/ca.pem',
  };
  const flatFile = join(scratchDir(), 'whereabouts.conf');
  writeFileSync(
    flatFile,
    JSON.stringify({ kubernetes: { kubeconfig: home.kubeconfig }, state_dir: scratchDir() }),
  );

  const site = {
    ...{ openstack, cluster, home, project, proxy, apiProxy, cloud, flatFile, clusterId },
    tag: `whereabouts-cluster=${clusterId}`,
    ctl: ctlFor(home),
    /** All that have run, the present one last. */
    operators: [] as Operator[],
    get operator() {
      return site.operators.at(-1)!;
    },
    async startOperator(interval = '15s') {
      const own = { 'leader-elect': false, 'reconcile-interval': interval, 'webhook-port': 0 };
      const options = { kubeconfig: writeKubeconfig(apiProxy.access), waitFor: '/healthz' };
      site.operators.push(await startOperator(home, { ...flagsOf(chart.operatorPod), ...own }, options));
    },
    setCredentials: (entry: Json = cloud) =>
      home.apply({
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: { name: SECRET },
        stringData: { 'clouds.yaml': stringify({ clouds: { test: entry } }), 'ca.pem': proxy.ca },
      }),
    expectEvent: (name: string, reason: string, text = '') =>
      soon(async () => {
        const events = await cluster.list('events', { fieldSelector: `involvedObject.name=${name}` });
        expect(events.map((each) => [each.reason, each.message])).toContainEqual([
          reason,
          expect.stringContaining(text),
        ]);
      }),
    /** What `doctor` says of this integration. */
    doctor: async () =>
      (await site.ctl.json('doctor')).findings.filter(({ topic }: Json) => topic === 'openstack'),
  };
  return site;
}

export type Site = Awaited<ReturnType<typeof startSite>>;
