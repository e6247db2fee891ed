import { KeyObject, randomBytes } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createAuthority } from '../harness/certificates.ts';

export const SERVICES = ['keystone', 'neutron', 'octavia'] as const;
export type ServiceName = (typeof SERVICES)[number];

export const ADMIN_PASSWORD = 'admin-of-a-test-cloud';
export const REGION = 'RegionOne';
/** Neutron's policy is the default, except that this role may choose addresses on other projects' networks. */
export const GUEST_ROLE = 'network-guest';

const GUEST_RULES = [
  'create_port:fixed_ips',
  'create_port:fixed_ips:ip_address',
  'create_port:fixed_ips:subnet_id',
  'update_port:allowed_address_pairs',
  'update_port:allowed_address_pairs:ip_address',
  'update_port:allowed_address_pairs:mac_address',
];

type Sections = Record<string, Record<string, string | number | boolean>>;

const ini = (sections: Sections) =>
  Object.entries(sections)
    .flatMap(([name, values]) => [`[${name}]`, ...Object.entries(values).map((pair) => pair.join(' = ')), ''])
    .join('\n');

const NEUTRON_PIPELINE: Sections = {
  'composite:neutron': { use: 'egg:Paste#urlmap', '/': 'versions', '/v2.0': 'v2' },
  'pipeline:v2': { pipeline: 'request_id catch_errors authtoken keystonecontext extensions api' },
  'filter:request_id': { 'paste.filter_factory': 'oslo_middleware:RequestId.factory' },
  'filter:catch_errors': { 'paste.filter_factory': 'oslo_middleware:CatchErrors.factory' },
  'filter:authtoken': { 'paste.filter_factory': 'keystonemiddleware.auth_token:filter_factory' },
  'filter:keystonecontext': { 'paste.filter_factory': 'neutron.auth:NeutronKeystoneContext.factory' },
  'filter:extensions': {
    'paste.filter_factory': 'neutron.api.extensions:plugin_aware_extension_middleware_factory',
  },
  'app:versions': { 'paste.app_factory': 'neutron.pecan_wsgi.app:versions_factory' },
  'app:api': { 'paste.app_factory': 'neutron.api.v2.router:APIRouter.factory' },
};

function settings(state: string, ports: Record<ServiceName, number>): Record<ServiceName, Sections> {
  const identity = `http://127.0.0.1:${ports.keystone}/v3`;
  const admin = {
    auth_type: 'password',
    auth_url: identity,
    username: 'admin',
    password: ADMIN_PASSWORD,
    project_name: 'admin',
    user_domain_id: 'default',
    project_domain_id: 'default',
  };
  const keystone_authtoken = { ...admin, www_authenticate_uri: identity, interface: 'public' };
  const database = (name: ServiceName) => ({
    connection: `sqlite:///${state}/${name}.db?timeout=60`,
    sqlite_synchronous: false,
  });
  const keys = { key_repository: `${state}/keys` };
  return {
    keystone: {
      database: database('keystone'),
      cache: { enabled: true, backend: 'oslo_cache.dict' },
      fernet_tokens: keys,
      fernet_receipts: keys,
      credential: keys,
      identity: { password_hash_rounds: 4 },
    },
    neutron: {
      DEFAULT: {
        bind_host: '127.0.0.1',
        bind_port: ports.neutron,
        core_plugin: 'ml2',
        service_plugins: 'router',
        api_paste_config: `${state}/api-paste.ini`,
        state_path: state,
        transport_url: 'fake:/',
        // SQLite fails one of two transactions that overlap, so it serves one request at a time.
        wsgi_default_pool_size: 1,
        wsgi_keep_alive: false,
        api_workers: 0,
        rpc_workers: 0,
        rpc_state_report_workers: 0,
        dhcp_agent_notification: false,
        notify_nova_on_port_status_changes: false,
        notify_nova_on_port_data_changes: false,
        // Small, so that ordinary tests meet a second page.
        pagination_max_limit: 12,
      },
      database: database('neutron'),
      oslo_concurrency: { lock_path: `${state}/lock` },
      oslo_policy: { policy_file: `${state}/neutron-policy.json` },
      quotas: { quota_driver: 'neutron.db.quota.driver_null.DbQuotaDriverNull' },
      ml2: { type_drivers: 'local', tenant_network_types: 'local', extension_drivers: 'port_security' },
      keystone_authtoken,
    },
    octavia: {
      DEFAULT: { transport_url: 'fake:/' },
      oslo_messaging: { topic: 'octavia_prov' },
      database: database('octavia'),
      api_settings: { enabled_provider_drivers: 'amphora:Amphora', default_provider_driver: 'amphora' },
      controller_worker: {
        amphora_driver: 'amphora_noop_driver',
        compute_driver: 'compute_noop_driver',
        image_driver: 'image_noop_driver',
        network_driver: 'allowed_address_pairs_driver',
        amp_image_tag: 'amphora',
        client_ca: `${state}/ca.pem`,
      },
      certificates: {
        cert_manager: 'local_cert_manager',
        ca_certificate: `${state}/ca.pem`,
        ca_private_key: `${state}/ca.key`,
      },
      keystone_authtoken,
      service_auth: admin,
    },
  };
}

/** Writes the three services' configuration and keys into the folder `state`. */
export async function configure(state: string, ports: Record<ServiceName, number>) {
  mkdirSync(join(state, 'keys'), { recursive: true, mode: 0o700 });
  const { ca, signer } = await createAuthority();
  const guests = `rule:context_is_advsvc or rule:admin_or_network_owner or role:${GUEST_ROLE}`;
  const fernetKey = () => `${randomBytes(32).toString('base64url')}=`;
  const files = {
    ...Object.fromEntries(
      Object.entries(settings(state, ports)).map(([name, all]) => [`${name}.conf`, ini(all)]),
    ),
    'api-paste.ini': ini(NEUTRON_PIPELINE),
    'neutron-policy.json': JSON.stringify(Object.fromEntries(GUEST_RULES.map((rule) => [rule, guests]))),
    'admin-password': ADMIN_PASSWORD,
    'keys/0': fernetKey(),
    'keys/1': fernetKey(),
    'ca.pem': ca,
    'ca.key': KeyObject.from(signer.key).export({ type: 'pkcs8', format: 'pem' }),
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(state, name), text, { mode: 0o600 });
}
