import type { KubeObject, Resource } from '../../../lib/kube/resource.ts';
import { ifReadable } from '../../../lib/kube/tables.ts';
import { DEFAULT_SECRETS } from '../../../lib/records/integrations.ts';
import { OCTAVIA_CONDITION, OCTAVIA_FINALIZER } from '../../../lib/records/openstack.ts';
import { PODS } from '../../../lib/records/pod.ts';
import { BALANCER_CLASSES, type Service, SERVICES } from '../../../lib/records/service.ts';
import { counted } from '../../../lib/words.ts';
import type { Session } from '../../session.ts';
import { flagOf, type Workload } from '../../workloads.ts';
import { error, type Finding, orOk, warning } from '../finding.ts';
import { checkNeeds, type Need } from '../permissions.ts';
import { type IntegrationCheck, mirroredPools, servicesOf, titleOf, turnedOff } from './common.ts';

const MANUAL = 'See docs/how-to/openstack.md';
const SECRETS: Resource<KubeObject> = { apiVersion: 'v1', kind: 'Secret', plural: 'secrets' };
const NEEDS: readonly Need[] = [
  [SERVICES, 'get list watch patch', 'cluster'],
  [{ ...SERVICES, plural: 'services/status' }, 'patch', 'cluster'],
  [{ ...PODS, plural: 'pods/status' }, 'patch', 'cluster'],
];

/** It goes by what the operator reports, and never calls OpenStack or reads the credentials. */
export const checkOpenStack: IntegrationCheck = async (session, operator) => {
  const pools = await mirroredPools(session, 'openstack');
  const services = (await servicesOf(session)).filter(
    ({ spec, metadata }) =>
      spec?.loadBalancerClass === BALANCER_CLASSES.octavia ||
      metadata.finalizers?.includes(OCTAVIA_FINALIZER),
  );
  if (!operator) return turnedOff('openstack', [...pools.titles, ...services.map(titleOf)]);
  const findings = [
    ...(await checkNeeds(session, operator, NEEDS)),
    ...(await checkSecret(session, operator)),
    ...pools.findings,
    ...services.flatMap(checkService),
  ];
  return orOk(
    findings,
    `It serves ${counted(pools.titles.length, 'pool')} and ${counted(services.length, 'balancer')}`,
  );
};

async function checkSecret({ api }: Session, operator: Workload): Promise<Finding[]> {
  const namespace = flagOf(operator, 'namespace') ?? operator.namespace;
  const name = flagOf(operator, 'openstack-secret') ?? DEFAULT_SECRETS.openstack;
  const isMissing = await ifReadable(api.getMetadata(SECRETS, namespace, name).then((found) => !found));
  const remedy = `kubectl -n ${namespace} create secret generic ${name} --from-file=clouds.yaml`;
  return isMissing ? [error(`There is no Secret ${namespace}/${name} with the credentials`, remedy)] : [];
}

function checkService(service: Service): Finding[] {
  const condition = service.status?.conditions?.find(({ type }) => type === OCTAVIA_CONDITION);
  if (condition?.status === 'True') return [];
  return [
    warning(`${titleOf(service)}: ${condition?.message ?? 'The operator has not looked at it yet'}`, MANUAL),
  ];
}
