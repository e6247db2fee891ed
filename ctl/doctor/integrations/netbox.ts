import { ifReadable } from '../../../lib/kube/tables.ts';
import { ADDRESS_POOLS } from '../../../lib/records/address-pool.ts';
import { DEFAULT_SECRETS } from '../../../lib/records/integrations.ts';
import { counted } from '../../../lib/words.ts';
import type { Session } from '../../session.ts';
import { flagOf, type Workload } from '../../workloads.ts';
import { error, type Finding, orOk } from '../finding.ts';
import { checkNeeds } from '../permissions.ts';
import { type IntegrationCheck, mirroredPools, turnedOff } from './common.ts';

const SECRETS = { apiVersion: 'v1', kind: 'Secret', plural: 'secrets' };

/** Asks only for the metadata. What is wrong inside the Secret shows in the operator's conditions. */
export async function checkNetBoxSecret({ api }: Session, operator: Workload): Promise<Finding[]> {
  const name = flagOf(operator, 'netbox-secret') ?? DEFAULT_SECRETS.netbox;
  const exists = await ifReadable(api.getMetadata(SECRETS, operator.namespace, name).then(Boolean));
  if (exists !== false) return [];
  const create = `kubectl -n ${operator.namespace} create secret generic ${name} --from-literal=url=URL --from-file=token=FILE`;
  return [error(`There is no Secret ${operator.namespace}/${name} with NetBox's URL and token`, create)];
}

export const checkNetBox: IntegrationCheck = async (session, operator) => {
  const { titles, findings } = await mirroredPools(session, 'netbox');
  if (!operator) return turnedOff('netbox', titles);
  const setUp = [
    ...(await checkNeeds(session, operator, [[ADDRESS_POOLS, 'get', 'cluster']])),
    ...(await checkNetBoxSecret(session, operator)),
  ];
  return orOk([...setUp, ...findings], `It keeps ${counted(titles.length, 'AddressPool')} in NetBox`);
};
