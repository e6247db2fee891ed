import type { IntegrationName } from '../../lib/records/integrations.ts';
import type { Controller } from '../runtime/controller.ts';

/** An integration is a controller in a folder of its own here. One that is not named is not even loaded. */
const LOADERS: Record<IntegrationName, () => Promise<Controller>> = {
  services: async () => (await import('./services/controller.ts')).services,
  'load-balancers': async () => (await import('./load-balancers/controller.ts')).loadBalancers,
  'remote-endpoints': async () => (await import('./remote-endpoints/controller.ts')).remoteEndpoints,
  netbox: async () => (await import('./netbox/controller.ts')).netbox,
  l2vpn: async () => (await import('./l2vpn/controller.ts')).l2vpn,
  openstack: async () => (await import('./openstack/controller.ts')).openstack,
};

export const integrationsNamed = (names: readonly IntegrationName[]): Promise<Controller[]> =>
  Promise.all([...new Set(names)].map((name) => LOADERS[name]()));
