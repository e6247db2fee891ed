import { ENDPOINT_SLICES } from '../../../lib/records/endpoint-slice.ts';
import { BALANCER_CLASSES, type Service } from '../../../lib/records/service.ts';
import { counted } from '../../../lib/words.ts';
import { orOk } from '../finding.ts';
import { checkNeeds, type Need } from '../permissions.ts';
import { type IntegrationCheck, titleOf, turnedOff } from './common.ts';
import { conditionOf, faultsOf, SERVICE_NEEDS, servicesWithNetwork } from './endpoints.ts';

const NEEDS: readonly Need[] = [
  ...SERVICE_NEEDS,
  [ENDPOINT_SLICES, 'get list watch create update delete', 'cluster'],
];

/** Its annotations may be meant for a gateway or for Octavia alone. Slices that we left behind go stale in any case. */
const wantsSlices = (service: Service): boolean =>
  conditionOf(service, 'services') !== undefined ||
  (!conditionOf(service, 'remote-endpoints') && service.spec?.loadBalancerClass !== BALANCER_CLASSES.octavia);

export const checkServices: IntegrationCheck = async (session, operator) => {
  const services = await servicesWithNetwork(session);
  if (!operator) return turnedOff('services', services.filter(wantsSlices).map(titleOf));
  const findings = [...(await checkNeeds(session, operator, NEEDS)), ...faultsOf(services, 'services')];
  return orOk(findings, `It keeps the EndpointSlices of ${counted(services.length, 'Service')}`);
};
