// What a Service of type LoadBalancer asks of a pool, and which of its allocations answer that. No I/O.
import { type Address, type Family, parseAddress, sameAddress } from '../../../lib/address/address.ts';
import { quote } from '../../../lib/cni/error.ts';
import { isRetained } from '../../../lib/records/claim.ts';
import { isLegalName, nameOf } from '../../../lib/records/names.ts';
import {
  ANNOUNCERS,
  BALANCER_CLASSES,
  type Service,
  SERVICE_ANNOTATIONS,
} from '../../../lib/records/service.ts';
import type { Allocation } from '../../../lib/store/allocation.ts';
import { type Balancer, serviceRef } from '../../../lib/store/owner.ts';
import { Refusal } from './refusal.ts';

export interface Wish {
  readonly owner: Balancer;
  readonly pool: string;
  /** In the Service's order. */
  readonly families: readonly Family[];
  /** It can do without all but one of them. */
  readonly isFlexible: boolean;
  readonly requested: readonly Address[];
}

const itemsOf = (text = ''): string[] => text.split(',').flatMap((each) => each.trim() || []);

export function wishOf(service: Service, keeper: string): Wish {
  const { metadata, spec } = service;
  const pool = metadata.annotations?.[SERVICE_ANNOTATIONS.pool]?.trim() ?? '';
  if (!isLegalName(pool))
    throw new Refusal(
      'InvalidPool',
      `Set the annotation ${SERVICE_ANNOTATIONS.pool} to the name of an AddressPool: it is ${quote(pool)}`,
    );
  const families = (spec?.ipFamilies ?? ['IPv4']).map((each): Family => (each === 'IPv6' ? 6 : 4));
  const named = nameOf(service);
  const use = { keeper, containerId: metadata.uid ?? '', retain: isRetained(service) };
  return {
    owner: { ...use, kind: 'service', ref: serviceRef(named), service: named },
    pool,
    families,
    isFlexible: spec?.ipFamilyPolicy === 'PreferDualStack',
    requested: requestedBy(service, families),
  };
}

function requestedBy({ metadata, spec }: Service, families: readonly Family[]): Address[] {
  const [annotated, field] = [metadata.annotations?.[SERVICE_ANNOTATIONS.addresses], spec?.loadBalancerIP];
  const where = field ? 'spec.loadBalancerIP' : SERVICE_ANNOTATIONS.addresses;
  const refuse = (problem: string) => new Refusal('InvalidRequest', `${where} ${problem}`);
  if (field && (annotated !== undefined || families.length > 1))
    throw refuse(
      `cannot be used with two families or beside ${SERVICE_ANNOTATIONS.addresses}: use only that annotation`,
    );
  const open = new Set(families);
  return itemsOf(field ?? annotated).map((text) => {
    const address = parseAddress(text);
    if (!address) throw refuse(`has ${quote(text)}, which is not an IP address`);
    if (!open.delete(address.family))
      throw refuse(`has ${text}: expected at most one address for each of spec.ipFamilies`);
    return address;
  });
}

/** The addresses that its status shows, or that an announcer is told to use. */
export function publishedBy({ metadata, spec, status }: Service): Address[] {
  if (spec?.type !== 'LoadBalancer') return [];
  const hasOurClass = Object.values<string>(BALANCER_CLASSES).includes(spec.loadBalancerClass ?? '');
  const handed = hasOurClass
    ? []
    : Object.values(ANNOUNCERS).flatMap((key) => itemsOf(metadata.annotations?.[key]));
  const shown = status?.loadBalancer?.ingress?.map(({ ip = '' }) => ip) ?? [];
  return [...handed, ...shown].flatMap((text) => parseAddress(text) ?? []);
}

export const isAmong = (addresses: readonly Address[], address: Address): boolean =>
  addresses.some((each) => sameAddress(each, address));

/** At most one for each family. Of two, as after a change of leader, the one that is published. */
export function answering(
  wish: Wish,
  owned: readonly Allocation[],
  published: readonly Address[],
): Allocation[] {
  return wish.families.flatMap((family) => {
    const exact = wish.requested.find((each) => each.family === family);
    const fitting = owned.filter(
      ({ address, details, provisional }) =>
        !provisional &&
        address.family === family &&
        details?.addressPool === wish.pool &&
        sameAddress(exact ?? address, address),
    );
    return fitting.find(({ address }) => isAmong(published, address)) ?? fitting[0] ?? [];
  });
}
