// Where in Neutron a Service's VIP and members are.
import { parseAddress } from '../../../../lib/address/address.ts';
import { mirrorConditions } from '../../../../lib/records/integrations.ts';
import { type Service, SERVICE_ANNOTATIONS } from '../../../../lib/records/service.ts';
import type { Caches } from '../../../caches.ts';
import { wishOf } from '../../common/balancer-wish.ts';
import { selectionOf } from '../../common/endpoints/selection.ts';
import { Refusal } from '../../common/refusal.ts';
import { type Site, subnetIdOf } from '../addresses/site.ts';

export interface Sites {
  readonly ofVip: Site;
  /** Undefined for a member that Octavia is to reach from the VIP's subnet. */
  readonly subnetOf: (member: string) => string | undefined;
}

/** Gives the name of a pool that has yet to be read, if there is one. Until then it could give a VIP that is taken. */
export function sitesOf(
  service: Service,
  { addressPools, definitions }: Caches<'addressPools' | 'definitions'>,
  siteOf: (pool: string) => Site | undefined,
): Sites | string {
  const { pool } = wishOf(service, 'openstack');
  const isMirrored = (name: string) => addressPools.get(name)?.mirrors.openstack !== undefined;
  if (!isMirrored(pool))
    throw new Refusal(
      'InvalidPool',
      `There is no AddressPool ${pool} with spec.openstack: make one, or correct the annotation ${SERVICE_ANNOTATIONS.pool}`,
    );
  const selection = selectionOf(service);
  const definition =
    selection && !(selection instanceof Refusal) ? definitions.get(selection.network) : undefined;
  const ofPods = definition?.networks.flatMap((network) => network.pools).filter(isMirrored) ?? [];

  const [ofVip, unread] = [siteOf(pool), ofPods.find((name) => !siteOf(name))];
  if (!ofVip || unread) {
    const name = unread ?? pool;
    const { synced } = mirrorConditions('openstack');
    const failure = addressPools
      .get(name)
      ?.status?.conditions?.find(({ type, status }) => type === synced && status === 'False');
    if (failure) throw new Refusal('PoolNotReady', `AddressPool ${name} cannot be used: ${failure.reason}`);
    return name;
  }
  const others = ofPods
    .flatMap((name) => siteOf(name) ?? [])
    .filter(({ networkId }) => networkId !== ofVip.networkId);
  return {
    ofVip,
    subnetOf(member) {
      const address = parseAddress(member);
      return address && others.map((site) => subnetIdOf(site, address)).find(Boolean);
    },
  };
}
