import type { V1SubjectAccessReview } from '@kubernetes/client-node';
import type { BuiltIn, KubeObject, Resource } from '../../lib/kube/resource.ts';
import { ADDRESS_POOLS } from '../../lib/records/address-pool.ts';
import { IP_POOLS, NODE_SLICE_POOLS, RESERVATIONS } from '../../lib/records/kinds.ts';
import { NAMESPACES, NODES, PODS } from '../../lib/records/pod.ts';
import type { Session } from '../session.ts';
import { error, type Finding, note, orOk, warning } from './finding.ts';
import type { Workload } from '../workloads.ts';

const review = (kind: string): Resource<BuiltIn<V1SubjectAccessReview>> => ({
  apiVersion: 'authorization.k8s.io/v1',
  kind,
  plural: `${kind.toLowerCase()}s`,
});

export type Need = readonly [resource: Resource<KubeObject>, verbs: string, scope?: 'cluster'];

const REAPPLY = 'Apply the manifests or upgrade the chart again, which restores the roles and their bindings';

/** What all three implementations cannot do without. */
const NEEDS = {
  installer: [
    [IP_POOLS, 'get create patch'],
    [RESERVATIONS, 'get create delete'],
    [NODE_SLICE_POOLS, 'get'],
    [PODS, 'get', 'cluster'],
  ],
  operator: [
    [IP_POOLS, 'get list watch patch', 'cluster'],
    [RESERVATIONS, 'get list watch delete', 'cluster'],
    [NODE_SLICE_POOLS, 'list watch create update', 'cluster'],
    [PODS, 'get list watch', 'cluster'],
    [NODES, 'list watch', 'cluster'],
  ],
  repair: [
    [IP_POOLS, 'get list create patch'],
    [RESERVATIONS, 'get list create update delete'],
    [PODS, 'get list', 'cluster'],
  ],
} as const satisfies Record<string, readonly Need[]>;

const POOL_NEEDS = {
  installer: [
    [ADDRESS_POOLS, 'get list watch', 'cluster'],
    [NAMESPACES, 'get list watch', 'cluster'],
    [NODES, 'get list watch', 'cluster'],
  ],
  operator: [[ADDRESS_POOLS, 'list watch patch', 'cluster']],
} as const satisfies Record<string, readonly Need[]>;

/** What only ours use. Pods get addresses without it. */
const EXTRAS = {
  installer: [
    {
      needs: [[RESERVATIONS, 'list watch']],
      report: note,
      loss: 'its agents do not see at once that a record is lost',
      remedy: REAPPLY,
    },
    {
      needs: [[IP_POOLS, 'list']],
      report: note,
      loss: "the address layout does not see an overlapping pool's entries that lack a reservation",
      remedy: REAPPLY,
    },
    {
      needs: [[PODS, 'list watch', 'cluster']],
      report: note,
      loss: 'each ADD takes one more request',
      remedy: 'Apply the manifests again, or upgrade the chart with rbac.watchPods=true',
    },
  ],
  operator: [
    {
      needs: [[IP_POOLS, 'create', 'cluster']],
      report: warning,
      loss: 'it cannot restore a deleted pool',
      remedy: REAPPLY,
    },
  ],
} as const;

export async function checkPermissions(session: Session, workloads: readonly Workload[]): Promise<Finding[]> {
  const accounts = workloads.flatMap((each) =>
    each.role === 'installer' || each.role === 'operator' ? [checkAccount(session, each, each.role)] : [],
  );
  const [own, ...findings] = await Promise.all([
    lacking(session, NEEDS.repair, session.namespace),
    ...accounts,
  ]);
  const yours = own && note(`You may not ${own}`, 'Use an account that may, for "check --fix" and "release"');
  const all = [...findings.flat(), ...(yours ? [yours] : [])];
  if (accounts.length > 0) return orOk(all, 'The service accounts have what they need');
  return yours ? all : orOk(all, 'You may read and repair the records');
}

/** For a cluster that uses AddressPools. */
export async function checkPoolPermissions(
  session: Session,
  workloads: readonly Workload[],
): Promise<Finding[]> {
  const findings = workloads.map(async (workload) => {
    const { role } = workload;
    return role === 'installer' || role === 'operator' ? checkNeeds(session, workload, POOL_NEEDS[role]) : [];
  });
  return (await Promise.all(findings)).flat();
}

export async function checkNeeds(session: Session, workload: Workload, needs: readonly Need[]) {
  const { subject, mayNot } = accountOf(workload);
  const missing = await lacking(session, needs, workload.namespace, subject);
  return missing ? [error(`${mayNot} ${missing}`, REAPPLY)] : [];
}

function accountOf({ object, namespace, title }: Workload) {
  const account = object.spec.template.spec?.serviceAccountName ?? 'default';
  const subject = {
    user: `system:serviceaccount:${namespace}:${account}`,
    groups: ['system:serviceaccounts', `system:serviceaccounts:${namespace}`, 'system:authenticated'],
  };
  return { subject, mayNot: `Account ${account} of ${title} may not` };
}

async function checkAccount(session: Session, workload: Workload, role: keyof typeof EXTRAS) {
  const { namespace, origin } = workload;
  const { subject, mayNot } = accountOf(workload);
  const errors = await checkNeeds(session, workload, NEEDS[role]);
  if (errors.length > 0 || origin !== 'ours') return errors;
  const findings = EXTRAS[role].map(async ({ needs, report, loss, remedy }) => {
    const wanted = await lacking(session, needs, namespace, subject);
    return wanted ? [report(`${mayNot} ${wanted}, so ${loss}`, remedy)] : [];
  });
  return (await Promise.all(findings)).flat();
}

/** What the subject, or else the caller, may not do, in words. Empty if nothing. */
async function lacking({ api }: Session, needs: readonly Need[], namespace: string, subject?: object) {
  const resource = review(subject ? 'SubjectAccessReview' : 'SelfSubjectAccessReview');
  const gaps = needs.map(async ([{ apiVersion, plural }, verbs, scope]) => {
    const target = {
      group: apiVersion.split('/').at(-2),
      resource: plural.split('/')[0],
      subresource: plural.split('/')[1],
      namespace: scope ? undefined : namespace,
    };
    const refusals = verbs.split(' ').map(async (verb) => {
      const spec = { ...subject, resourceAttributes: { ...target, verb } };
      const reply = await api.create(resource, { metadata: { name: '' }, spec });
      return reply.kind === 'stored' && reply.object.status?.allowed ? [] : [verb];
    });
    const refused = (await Promise.all(refusals)).flat();
    return refused.length > 0 ? [`${refused.join(', ')} ${plural}`] : [];
  });
  return (await Promise.all(gaps)).flat().join('; ');
}
