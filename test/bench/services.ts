// The `services` integration, with all Services and pods in one namespace and on one network.
import { setTimeout as sleep } from 'node:timers/promises';
import { httpsWatch } from '../../lib/kube/watch.ts';
import type { Json } from '../harness/client.ts';
import type { Namespace } from '../harness/cluster.ts';
import type { ControlPlane } from '../harness/control-plane.ts';
import { eventually } from '../harness/eventually.ts';
import { startOperator } from '../harness/operator.ts';
import { memoryMiB } from '../harness/processes.ts';
import {
  allHaveStatus,
  historyIsStored,
  PATIENCE,
  secondsOf,
  show,
  showIdleWrites,
  writesSoFar,
} from './figures.ts';
import { inParallel } from './in-bulk.ts';
import { populate, upTo } from './populate.ts';

const CHANGES_PER_SECOND = 20;

type Sizes = { pods: number; services: number; layout: string; changes: number; idleSeconds: number };

/** Gives a function that resolves when a watch, like a consumer's, shows a pod with that readiness. */
async function watchSlices(ns: Namespace, signal: AbortSignal) {
  const { server, ca, token } = ns.access;
  const access = {
    server,
    tls: { ca, rejectUnauthorized: true },
    headers: { authorization: `Bearer ${token}` },
  };
  const path = `/apis/discovery.k8s.io/v1/namespaces/${ns.name}/endpointslices`;
  const { resourceVersion } = (await ns.request('GET', `${path}?limit=1`)).body.metadata;
  const waiting = new Map<string, () => void>();
  const watch = httpsWatch(async () => access)(
    { path, resourceVersion, seconds: 3600, signal },
    ({ object }: Json) => {
      for (const { targetRef, conditions } of object.endpoints ?? [])
        waiting.get(`${targetRef.name} ${conditions.ready}`)?.();
    },
  );
  const broken = watch.then(() => Promise.reject(new Error('the watch of EndpointSlices has ended')));
  broken.catch(() => undefined);
  return (pod: string, ready: boolean) =>
    Promise.race([broken, new Promise<void>((resolve) => waiting.set(`${pod} ${ready}`, resolve))]);
}

/** From before each request to its slice. They start at a steady rate, whether or not the earlier ones have arrived. */
async function timeChanges(ns: Namespace, { pods, changes }: Sizes) {
  const stop = new AbortController();
  const shown = await watchSlices(ns, stop.signal);
  const seconds = await Promise.all(
    upTo(changes).map(async (index) => {
      await sleep((index * 1000) / CHANGES_PER_SECOND);
      const [pod, ready] = [`pod-${index % pods}`, Math.floor(index / pods) % 2 === 1];
      const conditions = [{ type: 'Ready', status: ready ? 'True' : 'False' }];
      return secondsOf(() => Promise.all([shown(pod, ready), ns.setPodStatus(pod, { conditions })]));
    }),
  );
  stop.abort();
  return seconds.map((each) => each * 1000).sort((a, b) => a - b);
}

export async function measureServices(plane: ControlPlane, ns: Namespace, sizes: Sizes) {
  const { pods, services, layout, changes, idleSeconds } = sizes;
  console.log(`Storing ${pods} running pods behind ${services} Services`);
  await populate(plane, ns, {
    pods,
    pools: 1,
    layout,
    labelsOf: (index) => ({ app: `app-${index % services}` }),
  });
  await inParallel(upTo(services), (index) => {
    const annotations = {
      'k8s.v1.cni.cncf.io/service-network': 'net0',
      'whereabouts.cni.cncf.io/selector': `app=app-${index}`,
    };
    const spec = { clusterIP: 'None', ports: [{ port: 80 }] };
    return ns.create('services', { metadata: { name: `app-${index}`, annotations }, spec });
  });

  const operator = await startOperator(ns, { enable: 'services' });
  const isPublished = async () =>
    (await operator.metric('whereabouts_services', { reason: 'Published' })) === services &&
    (await operator.metric('whereabouts_service_endpoints', { state: 'ready' })) === pods;
  show('First slices of every Service', await secondsOf(() => eventually(isPublished, PATIENCE)), 's');
  const listed = (await ns.list('endpointslices')).flatMap(({ endpoints }) => endpoints ?? []).length;
  if (listed !== pods) throw new Error(`the slices list ${listed} endpoints, not ${pods}`);
  if (layout === 'ippool') await allHaveStatus(ns, pods);

  await historyIsStored(operator);
  const before = await writesSoFar(ns);
  const delays = await timeChanges(ns, sizes);
  const writes = (await writesSoFar(ns)) - before;
  const percentile = (share: number) => delays[Math.ceil(share * delays.length) - 1];
  show('A change of readiness reaches its slice, median', percentile(0.5), 'ms');
  show(`The same, 99th percentile of ${changes}`, percentile(0.99), 'ms', 1000);
  show('Writes for those changes', writes, '', changes + 1);

  await showIdleWrites(ns, idleSeconds);
  show("The operator's peak resident memory", memoryMiB(operator.daemon.pid, 'VmHWM'), 'MiB');
}
