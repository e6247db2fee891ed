import { ifReadable } from '../../../lib/kube/tables.ts';
import { ADDRESS_POOLS } from '../../../lib/records/address-pool.ts';
import {
  chartSwitch,
  type IntegrationName,
  mirrorConditions,
  type MirrorName,
} from '../../../lib/records/integrations.ts';
import { keyOf, nameOf } from '../../../lib/records/names.ts';
import { concernsUs, type Service, SERVICES } from '../../../lib/records/service.ts';
import { some } from '../../../lib/words.ts';
import { collect, type Session } from '../../session.ts';
import type { Workload } from '../../workloads.ts';
import { type Finding, warning } from '../finding.ts';

/** `operator` is the one that has the integration turned on. Where nothing asks for it either, it finds nothing. */
export type IntegrationCheck = (session: Session, operator: Workload | undefined) => Promise<Finding[]>;

/** For the objects that ask for an integration which no operator runs. */
export const turnedOff = (name: IntegrationName, askers: readonly string[]): Finding[] =>
  askers.length === 0
    ? []
    : [warning(`It is off, but is wanted by ${some(askers)}`, `Set ${chartSwitch(name)}=true in the chart`)];

export const titleOf = (service: Service): string => `Service ${keyOf(nameOf(service))}`;

const servicesSeen = new WeakMap<Session, Promise<Service[] | undefined>>();

/** Those that concern any integration, listed once. None if the caller may not list them. */
export async function servicesOf(session: Session): Promise<Service[]> {
  const keep = (service: Service) => (concernsUs(service) ? service : undefined);
  if (!servicesSeen.has(session))
    servicesSeen.set(session, ifReadable(collect(session.api, SERVICES, undefined, keep)));
  return (await servicesSeen.get(session)) ?? [];
}

/** The titles of the AddressPools that name the system, and what their conditions say is wrong. */
export async function mirroredPools({ api }: Session, name: MirrorName) {
  const pools = ((await ifReadable(api.list(ADDRESS_POOLS))) ?? []).filter(({ spec }) => spec?.[name]);
  const { synced, clash } = mirrorConditions(name);
  const findings = pools.flatMap(({ metadata, status }) => {
    const [sync, clashing] = [synced, clash].map((type) =>
      status?.conditions?.find((each) => each.type === type),
    );
    const problems = [
      sync?.status !== 'True' && (sync?.message ?? 'The operator has not looked at it yet'),
      clashing?.status === 'True' && clashing.message,
    ];
    return problems
      .filter((each) => each !== false)
      .map((each) => warning(`AddressPool ${metadata.name}: ${each}`, `See docs/how-to/${name}.md`));
  });
  return { titles: pools.map(({ metadata }) => `AddressPool ${metadata.name}`), findings };
}
