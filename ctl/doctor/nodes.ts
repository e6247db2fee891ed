import { NODES, PODS } from '../../lib/records/pod.ts';
import { counted, some } from '../../lib/words.ts';
import { collect, type Session } from '../session.ts';
import { checkBinDir } from './bin-dir.ts';
import { findEvents } from './events.ts';
import { error, type Finding, note, orOk } from './finding.ts';
import { selectorOf, type Workload } from '../workloads.ts';

/** Whether each node has a ready installer. A DaemonSet's own status omits the nodes that its taints keep it off. */
export async function checkNodes(session: Session, workloads: readonly Workload[]): Promise<Finding[]> {
  const installers = workloads.filter(({ role }) => role === 'installer');
  const [first] = installers;
  if (!first)
    return [error('No DaemonSet installs the plugin', 'kubectl apply -k manifests, or install the chart')];
  const [nodes, ...lists] = await Promise.all([
    session.api.list(NODES, undefined, { metadataOnly: true }),
    ...installers.map((each) => podsOf(session, each)),
  ]);
  const pods = Map.groupBy(lists.flat(), ({ node }) => node);
  const byState = Map.groupBy(nodes, ({ metadata: { name, labels = {} } }) => {
    const own = pods.get(name);
    if (own) return own.some(({ ready }) => ready) ? 'ready' : 'unready';
    const selected = installers.some(({ object }) =>
      Object.entries(object.spec.template.spec?.nodeSelector ?? {}).every(
        ([key, value]) => labels[key] === value,
      ),
    );
    return selected ? 'missing' : 'unselected';
  });
  const about = (state: 'unready' | 'missing' | 'unselected', make: (nodes: string) => Finding) => {
    const names = byState.get(state)?.map(({ metadata }) => metadata.name);
    return names ? [make(`${counted(names.length, 'node')} (${some(names)})`)] : [];
  };
  const [failing] = pods.get(byState.get('unready')?.[0]?.metadata.name) ?? [];
  const findings = [
    ...about('missing', (which) =>
      error(
        `No installer runs on ${which}`,
        `Compare the nodes' taints with the tolerations, and read the events: kubectl -n ${first.namespace} describe ${first.ref}`,
      ),
    ),
    ...about('unready', (which) =>
      error(
        `The installer is not ready on ${which}`,
        `Read its log: kubectl -n ${failing?.namespace ?? first.namespace} logs ${failing?.name ?? first.ref}`,
      ),
    ),
    ...(await whyUnready(
      session,
      byState.get('unready')?.flatMap(({ metadata }) => pods.get(metadata.name) ?? []) ?? [],
    )),
    ...(await checkBinDir(session, installers)),
    ...about('unselected', (which) => note(`The nodeSelector leaves out ${which}`)),
    ...installers
      .filter(({ namespace }) => namespace !== session.namespace)
      .map(({ title, namespace }) =>
        note(
          `${title} keeps its records outside namespace ${session.namespace}`,
          `Run again with -n ${namespace}`,
        ),
      ),
  ];
  const titles = installers.map(({ title }) => title).join(' or ');
  return orOk(findings, `${titles} is ready on ${counted(byState.get('ready')?.length ?? 0, 'node')}`);
}

type InstallerPod = Awaited<ReturnType<typeof podsOf>>[number];

/** What the readiness probes last printed, which kubelet keeps in events: a fault of the API or of the disk. */
async function whyUnready(session: Session, pods: readonly InstallerPod[]): Promise<Finding[]> {
  const lists = [...new Set(pods.map(({ namespace }) => namespace))].map((namespace) =>
    findEvents(session, 'Pod', 'Unhealthy', /Readiness probe failed: (.*)/s, namespace),
  );
  const events = Map.groupBy(
    (await Promise.all(lists)).flatMap((list) => list ?? []),
    ({ object }) => object.uid,
  );
  const problems = pods.flatMap(({ uid, node = '' }) =>
    (events.get(uid)?.[0]?.text.split('\n') ?? []).map((problem) => ({ node, problem })),
  );
  return [...Map.groupBy(problems, ({ problem }) => problem)].map(([problem, where]) =>
    error(
      `On ${some(where.map(({ node }) => node))}: ${problem}`,
      'Mend that; the installer then becomes ready without a restart',
    ),
  );
}

function podsOf(session: Session, workload: Workload) {
  const { namespace } = workload;
  return collect(
    session.api,
    PODS,
    namespace,
    ({ metadata: { name, uid }, spec, status }) => ({
      namespace,
      name,
      uid,
      node: spec?.nodeName,
      ready: status?.conditions?.some((each) => each.type === 'Ready' && each.status === 'True') ?? false,
    }),
    { labelSelector: selectorOf(workload) },
  );
}
