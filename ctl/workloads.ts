import type { V1CronJobSpec, V1DeploymentSpec, V1DeploymentStatus } from '@kubernetes/client-node';
import type { BuiltIn, KubeObject, Resource } from '../lib/kube/resource.ts';
import { isForbidden } from '../lib/kube/api-error.ts';
import { collect, type Session } from './session.ts';

type WorkloadObject = BuiltIn<{ spec: V1DeploymentSpec; status?: V1DeploymentStatus }>;

const KINDS: Resource<WorkloadObject>[] = [
  { apiVersion: 'apps/v1', kind: 'DaemonSet', plural: 'daemonsets' },
  { apiVersion: 'apps/v1', kind: 'Deployment', plural: 'deployments' },
];

type CronJob = BuiltIn<{ spec: V1CronJobSpec }>;

/** Upstream's reconciler was one in its older releases. */
const CRON_JOBS: Resource<CronJob> = { apiVersion: 'batch/v1', kind: 'CronJob', plural: 'cronjobs' };

const asWorkload = ({ metadata, spec }: CronJob): WorkloadObject => ({
  metadata,
  spec: { replicas: spec.suspend ? 0 : 1, selector: {}, template: spec.jobTemplate.spec?.template ?? {} },
});

/** Upstream's controllers. Its control loop runs inside the DaemonSet, and goes when that is replaced. */
const UPSTREAM_CONTROLLERS = ['ip-reconciler', 'node-slice-controller'] as const;

export interface Workload {
  readonly object: WorkloadObject;
  readonly namespace: string;
  /** As kubectl takes it: `deployment/name`. */
  readonly ref: string;
  /** For a sentence. */
  readonly title: string;
  readonly role: 'installer' | 'operator' | (typeof UPSTREAM_CONTROLLERS)[number];
  readonly origin: 'ours' | 'upstream' | 'fork';
  /** The container's command and arguments, as one text. */
  readonly commandLine: string;
}

/** Ours and both Go projects', whatever a chart has named them. Those scaled to nothing are left out. */
export async function findWorkloads(session: Session): Promise<Workload[]> {
  const find = <T extends KubeObject>(resource: Resource<T>, read: (object: T) => WorkloadObject) => {
    const list = (namespace?: string) =>
      collect(session.api, resource, namespace, (each) => recognise(resource.kind, read(each)));
    return list().catch((error: unknown) => {
      if (isForbidden(error)) return list(session.namespace);
      throw error;
    });
  };
  const lists = [...KINDS.map((resource) => find(resource, (each) => each)), find(CRON_JOBS, asWorkload)];
  return (await Promise.all(lists)).flat();
}

function recognise(kind: string, object: WorkloadObject): Workload | undefined {
  const { name, namespace = '', labels } = object.metadata;
  const containers = object.spec.template.spec?.containers ?? [];
  // Calico and Multus have an "install-cni" too.
  if (object.spec.replicas === 0 || !/whereabouts/i.test(JSON.stringify([name, labels, containers])))
    return undefined;
  for (const { command = [], args = [] } of containers) {
    const commandLine = [...command, ...args].join(' ');
    const program = programIn(commandLine);
    if (!program || (program.role === 'installer') !== (kind === 'DaemonSet')) continue;
    // The fork's programs have the same names and flags as ours. Only our manifests set this label.
    const ours = labels?.['app.kubernetes.io/part-of'] === 'whereabouts';
    const origin = program.upstream ? 'upstream' : ours ? 'ours' : 'fork';
    const [ref, title] = [`${kind.toLowerCase()}/${name}`, `${kind} ${namespace}/${name}`];
    return { object, namespace, ref, title, role: program.role, origin, commandLine };
  }
  return undefined;
}

export function programIn(commandLine: string): { role: Workload['role']; upstream: boolean } | undefined {
  const programs = new Set(commandLine.split(/[\s/;&]+/));
  const controller = UPSTREAM_CONTROLLERS.find((each) => programs.has(each));
  if (controller) return { role: controller, upstream: true };
  if (programs.has('install-cni.sh')) return { role: 'installer', upstream: true };
  if (programs.has('install-cni')) return { role: 'installer', upstream: false };
  return programs.has('whereabouts-operator') ? { role: 'operator', upstream: false } : undefined;
}

/** The label selector of its pods. */
export const selectorOf = ({ object }: Workload): string =>
  Object.entries(object.spec.selector.matchLabels ?? {})
    .map((pair) => pair.join('='))
    .join(',');

/** The values of a flag, written with `=` or a space. */
export const flagsOf = ({ commandLine }: Workload, name: string): string[] =>
  [...commandLine.matchAll(new RegExp(`--${name}(?:=| (?!-))(\\S+)`, 'g'))].map(([, value = '']) => value);

/** The last one counts. */
export const flagOf = (workload: Workload, name: string): string | undefined =>
  flagsOf(workload, name).at(-1);
