// What the two integrations that publish a Service's endpoints have in common.
import { ALL_PUBLISHED, ENDPOINT_CONDITIONS } from '../../../lib/records/endpoint-conditions.ts';
import { type Service, SERVICE_ANNOTATIONS, SERVICES } from '../../../lib/records/service.ts';
import { some } from '../../../lib/words.ts';
import type { Session } from '../../session.ts';
import { type Finding, warning } from '../finding.ts';
import type { Need } from '../permissions.ts';
import { servicesOf, titleOf } from './common.ts';

type Name = keyof typeof ENDPOINT_CONDITIONS;

export const SERVICE_NEEDS: readonly Need[] = [
  [SERVICES, 'list watch', 'cluster'],
  [{ ...SERVICES, plural: 'services/status' }, 'patch', 'cluster'],
];

export const servicesWithNetwork = async (session: Session): Promise<Service[]> =>
  (await servicesOf(session)).filter(
    ({ metadata }) => metadata.annotations?.[SERVICE_ANNOTATIONS.network] !== undefined,
  );

export const conditionOf = ({ status }: Service, name: Name) =>
  status?.conditions?.find(({ type }) => type === ENDPOINT_CONDITIONS[name]);

/** One for each distinct fault, since an outage is told on every Service. */
export function faultsOf(services: readonly Service[], name: Name): Finding[] {
  const faulty = services.filter((each) => conditionOf(each, name)?.reason !== ALL_PUBLISHED);
  const messageOf = (each: Service) =>
    conditionOf(each, name)?.message ?? 'The operator has not looked at it yet';
  return [...Map.groupBy(faulty, messageOf)].map(([message, same]) =>
    warning(
      `${some(same.map(titleOf), 3)}: ${message}`,
      'See docs/reference/services.md#conditions-and-events',
    ),
  );
}
