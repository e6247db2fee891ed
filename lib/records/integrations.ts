/** What `--enable` takes. */
export const INTEGRATION_NAMES = [
  'services',
  'load-balancers',
  'remote-endpoints',
  'netbox',
  'l2vpn',
  'openstack',
] as const;

export type IntegrationName = (typeof INTEGRATION_NAMES)[number];

/** The systems that keep a copy of an AddressPool's addresses, by their key in its spec, and their names in a condition. */
export const MIRRORS = { netbox: 'NetBox', openstack: 'OpenStack' } as const;

export type MirrorName = keyof typeof MIRRORS;

export const mirrorConditions = (name: MirrorName) => ({
  synced: `${MIRRORS[name]}Synced`,
  clash: `${MIRRORS[name]}Clash`,
});

export const DEFAULT_SECRETS = { netbox: 'whereabouts-netbox', openstack: 'whereabouts-openstack' } as const;

/** For a remedy: the chart value that turns one on. */
export const chartSwitch = (name: IntegrationName): string =>
  `integrations.${name.replace(/-(.)/, (_, letter: string) => letter.toUpperCase())}.enabled`;
