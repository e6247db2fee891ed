import { isIPv6 } from 'node:net';
import { dirname, join, resolve } from 'node:path';
import { type Layout, LAYOUTS } from '../lib/config/network.ts';
import { type ListenAddress, parseListenAddress, parsePort } from '../lib/serve/listen-address.ts';

/** The installer's variables, checked. Paths are the container's; hostPathOf gives the host's. */
export interface Settings {
  readonly binDir: string;
  /** whereabouts.d */
  readonly configDir: string;
  readonly stateDir?: string;
  readonly pluginSource: string;
  readonly relaySource: string;
  readonly server: string;
  readonly tokenFile: string;
  /** Undefined when the server's certificate is not verified. */
  readonly caFile?: string;
  readonly namespace?: string;
  readonly nodeName?: string;
  readonly configMode: number;
  readonly reconcilerCron?: string;
  /** Undefined leaves the flat file's `layout` as it is. */
  readonly layout?: Layout;
  readonly staysRunning: boolean;
  readonly wantsAgent: boolean;
  readonly metrics?: ListenAddress;
}

/** Each variable with its meaning, for --help. */
export const VARIABLES = {
  KUBERNETES_SERVICE_HOST: 'API server host (required)',
  KUBERNETES_SERVICE_PORT: 'API server port (required)',
  KUBERNETES_SERVICE_PROTOCOL: 'https (default) or http',
  SERVICE_ACCOUNT_PATH: 'holds token and ca.crt (default /var/run/secrets/kubernetes.io/serviceaccount)',
  KUBE_CA_FILE: 'CA bundle (default ca.crt in SERVICE_ACCOUNT_PATH)',
  SKIP_TLS_VERIFY: "true: do not verify the server's certificate",
  WHEREABOUTS_NAMESPACE: 'namespace of the stored records (default kube-system)',
  NODENAME: "this node's name in Kubernetes",
  CNI_BIN_DIR: 'where the binaries go (default /host/opt/cni/bin)',
  CNI_CONF_DIR: 'parent of whereabouts.d (default /host/etc/cni/net.d)',
  CNI_BIN_SRC: 'the single-file plugin, with whereabouts-relay beside it (default /whereabouts)',
  KUBECONFIG_MODE: 'octal mode of the three config files (default 600)',
  WHEREABOUTS_RECONCILER_CRON: 'copied into the flat file',
  WHEREABOUTS_LAYOUT: 'ippool or address: copied into the flat file',
  SLEEP: 'anything but true: exit after installing',
  WHEREABOUTS_AGENT: 'false: no node agent; every call runs the single-file plugin',
  WHEREABOUTS_STATE_DIR: 'where the journal is kept (default inside whereabouts.d)',
  WHEREABOUTS_METRICS_ADDRESS: "host:port or :port for the agent's /metrics (default none)",
} as const;
type Variable = keyof typeof VARIABLES;

/** The host's directories are mounted under /host. */
export const hostPathOf = (path: string): string => path.replace(/^\/host(\/|$)/, '/');

const invalid = (name: Variable, value: string | undefined, expected: string): Error =>
  new Error(
    value === undefined
      ? `${name} is not set (expected ${expected})`
      : `invalid ${name} ${JSON.stringify(value)} (expected ${expected})`,
  );

function serverOf(protocol: string, host: string | undefined, port: string | undefined): string {
  if (protocol !== 'https' && protocol !== 'http') {
    throw invalid('KUBERNETES_SERVICE_PROTOCOL', protocol, 'https or http');
  }
  const bare = host?.replace(/^\[(.*)\]$/, '$1') ?? '';
  if (!isIPv6(bare) && !/^[\w.-]+$/.test(bare)) {
    throw invalid('KUBERNETES_SERVICE_HOST', host, "the API server's name or address, without a port");
  }
  if (port === undefined || !parsePort(port)) {
    throw invalid('KUBERNETES_SERVICE_PORT', port, "the API server's port, from 1 to 65535");
  }
  return `${protocol}://${isIPv6(bare) ? `[${bare}]` : bare}:${port}`;
}

function modeOf(text: string): number {
  if (!/^0?[4-7][0-7]{2}$/.test(text)) {
    throw invalid('KUBECONFIG_MODE', text, 'an octal mode that the owner can read, such as 600');
  }
  return parseInt(text, 8);
}

function switchOf(name: Variable, text: string): boolean {
  if (!/^(true|false)$/i.test(text)) throw invalid(name, text, 'true or false');
  return text.toLowerCase() === 'true';
}

function layoutOf(text: string | undefined): Layout | undefined {
  const layout = LAYOUTS.find((each) => each === text?.toLowerCase());
  if (text !== undefined && !layout) throw invalid('WHEREABOUTS_LAYOUT', text, 'ippool or address');
  return layout;
}

function listenAddressOf(text: string | undefined): ListenAddress | undefined {
  if (text === undefined) return undefined;
  const address = parseListenAddress(text);
  if (!address) throw invalid('WHEREABOUTS_METRICS_ADDRESS', text, 'host:port, [IPv6]:port or :port');
  return address;
}

export function readSettings(env: Readonly<Record<string, string | undefined>>): Settings {
  const get = (name: Variable): string | undefined => {
    const value = env[name]?.trim();
    return value === '' ? undefined : value;
  };
  const accountDir = get('SERVICE_ACCOUNT_PATH') ?? '/var/run/secrets/kubernetes.io/serviceaccount';
  const pluginSource = resolve(get('CNI_BIN_SRC') ?? '/whereabouts');
  const stateDir = get('WHEREABOUTS_STATE_DIR');
  return {
    binDir: resolve(get('CNI_BIN_DIR') ?? '/host/opt/cni/bin'),
    configDir: resolve(get('CNI_CONF_DIR') ?? '/host/etc/cni/net.d', 'whereabouts.d'),
    stateDir: stateDir && resolve(stateDir),
    pluginSource,
    relaySource: join(dirname(pluginSource), 'whereabouts-relay'),
    server: serverOf(
      get('KUBERNETES_SERVICE_PROTOCOL') ?? 'https',
      get('KUBERNETES_SERVICE_HOST'),
      get('KUBERNETES_SERVICE_PORT'),
    ),
    tokenFile: resolve(accountDir, 'token'),
    caFile:
      env.SKIP_TLS_VERIFY === 'true' ? undefined : resolve(get('KUBE_CA_FILE') ?? join(accountDir, 'ca.crt')),
    namespace: get('WHEREABOUTS_NAMESPACE'),
    nodeName: get('NODENAME'),
    configMode: modeOf(get('KUBECONFIG_MODE') ?? '600'),
    reconcilerCron: get('WHEREABOUTS_RECONCILER_CRON'),
    layout: layoutOf(get('WHEREABOUTS_LAYOUT')),
    staysRunning: (get('SLEEP') ?? 'true') === 'true',
    wantsAgent: switchOf('WHEREABOUTS_AGENT', get('WHEREABOUTS_AGENT') ?? 'true'),
    metrics: listenAddressOf(get('WHEREABOUTS_METRICS_ADDRESS')),
  };
}
