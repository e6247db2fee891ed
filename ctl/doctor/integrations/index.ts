import { INTEGRATION_NAMES, type IntegrationName } from '../../../lib/records/integrations.ts';
import type { Session } from '../../session.ts';
import { flagsOf, type Workload } from '../../workloads.ts';
import type { Finding } from '../finding.ts';
import type { IntegrationCheck } from './common.ts';
import { checkL2vpn } from './l2vpn.ts';
import { checkLoadBalancers } from './load-balancers.ts';
import { checkNetBox } from './netbox.ts';
import { checkOpenStack } from './openstack.ts';
import { checkRemoteEndpoints } from './remote-endpoints.ts';
import { checkServices } from './services.ts';

const CHECKS: Record<IntegrationName, IntegrationCheck> = {
  services: checkServices,
  'load-balancers': checkLoadBalancers,
  'remote-endpoints': checkRemoteEndpoints,
  netbox: checkNetBox,
  l2vpn: checkL2vpn,
  openstack: checkOpenStack,
};

const runs = (workload: Workload, name: IntegrationName): boolean =>
  flagsOf(workload, 'enable').some((names) => names.split(',').includes(name));

export const checkIntegrations = (session: Session, workloads: Promise<readonly Workload[]>) =>
  INTEGRATION_NAMES.map((name): [IntegrationName, Promise<Finding[]>] => [
    name,
    workloads.then(
      (found) =>
        CHECKS[name](
          session,
          found.find((each) => each.role === 'operator' && runs(each, name)),
        ),
      () => [],
    ),
  ]);
