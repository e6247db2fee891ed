import { ADDRESS_POOLS } from '../../../lib/records/address-pool.ts';
import { NAMESPACES } from '../../../lib/records/pod.ts';
import { ADDRESS_CONDITION, keeperFor, SERVICES } from '../../../lib/records/service.ts';
import { counted } from '../../../lib/words.ts';
import { orOk, warning } from '../finding.ts';
import { checkNeeds, type Need } from '../permissions.ts';
import { type IntegrationCheck, servicesOf, titleOf, turnedOff } from './common.ts';

const NEEDS: readonly Need[] = [
  [SERVICES, 'get list watch patch', 'cluster'],
  [{ ...SERVICES, plural: 'services/status' }, 'patch', 'cluster'],
  [ADDRESS_POOLS, 'get', 'cluster'],
  [NAMESPACES, 'get', 'cluster'],
];

export const checkLoadBalancers: IntegrationCheck = async (session, operator) => {
  const services = (await servicesOf(session)).filter((each) => keeperFor(each) === 'load-balancers');
  if (!operator) return turnedOff('load-balancers', services.map(titleOf));
  const findings = services.flatMap((service) => {
    const { conditions, loadBalancer } = service.status ?? {};
    const assigned = conditions?.find(({ type }) => type === ADDRESS_CONDITION);
    if (assigned?.status !== 'True')
      return warning(
        `${titleOf(service)}: ${assigned?.message ?? 'The operator has not looked at it yet'}`,
        'See docs/how-to/load-balancers.md',
      );
    if (loadBalancer?.ingress?.length) return [];
    return warning(
      `${titleOf(service)} has an address that no announcer has taken up`,
      "Check that integrations.loadBalancers.announcer names yours, and that the announcer's own pool covers the address",
    );
  });
  return orOk(
    [...(await checkNeeds(session, operator, NEEDS)), ...findings],
    `${counted(services.length, 'Service')} with addresses`,
  );
};
