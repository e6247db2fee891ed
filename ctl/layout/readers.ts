// Whether every program that touches the records can read the address layout.
import { GROUP } from '../../lib/records/kinds.ts';
import { isFinished, type Pod, PODS } from '../../lib/records/pod.ts';
import { collect, type Session } from '../session.ts';
import { programIn, type Workload } from '../workloads.ts';

/** Our manifests put this on the pods of the installer and the operator. */
const LAYOUTS_ANNOTATION = `${GROUP}/layouts`;

const knowsAddressLayout = (annotations: Record<string, string> | undefined): boolean =>
  annotations?.[LAYOUTS_ANNOTATION]?.split(',').includes('address') ?? false;

/** One title for each workload that cannot, and for each pod that cannot although its workload could. */
export async function olderPrograms(
  { api, namespace }: Session,
  workloads: readonly Workload[],
): Promise<string[]> {
  const older = workloads.filter(
    ({ object }) => !knowsAddressLayout(object.spec.template.metadata?.annotations),
  );
  const namespaces = new Set([namespace, ...workloads.map((each) => each.namespace)]);
  const pods = await Promise.all([...namespaces].map((each) => collect(api, PODS, each, titleIfOlder)));
  return [...older.map(({ title, role }) => `${title} (${role})`), ...pods.flat()];
}

function titleIfOlder(pod: Pod): string | undefined {
  const { namespace = '', name, labels, annotations } = pod.metadata;
  const containers = pod.spec?.containers ?? [];
  if (isFinished(pod) || knowsAddressLayout(annotations)) return undefined;
  // Calico and Multus have an "install-cni" too.
  if (
    !/whereabouts/i.test(
      JSON.stringify([name, labels, containers.map(({ image, command }) => [image, command])]),
    )
  )
    return undefined;
  const [program] = containers.flatMap(
    ({ command = [], args = [] }) => programIn([...command, ...args].join(' ')) ?? [],
  );
  const where = pod.spec?.nodeName ? ` on ${pod.spec.nodeName}` : '';
  return program && `pod ${namespace}/${name} (${program.role}${where})`;
}

/** What the installers write into the nodes' flat files, if anything. */
export const installedLayouts = (workloads: readonly Workload[]): string[] =>
  workloads
    .flatMap(({ object }) => object.spec.template.spec?.containers ?? [])
    .flatMap(({ env = [] }) =>
      env.flatMap(({ name, value }) => (name === 'WHEREABOUTS_LAYOUT' && value) || []),
    );
