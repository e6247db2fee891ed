import { Command, InvalidArgumentError, Option } from 'commander';
import { type Cidr, parseCidr } from '../lib/address/cidr.ts';
import { DEFAULT_POLICY } from '../lib/cleanup/verdict.ts';
import { parseDurationMs } from '../lib/config/duration.ts';
import { type Layout, LAYOUTS } from '../lib/config/network.ts';
import { LOG_LEVELS, type LogLevel } from '../lib/log.ts';
import { DEFAULT_SECRETS, INTEGRATION_NAMES, type IntegrationName } from '../lib/records/integrations.ts';
import { isLegalName } from '../lib/records/names.ts';
import { type Announcer, ANNOUNCERS } from '../lib/records/service.ts';
import { type ListenAddress, parseListenAddress, parsePort } from '../lib/serve/listen-address.ts';
import { VERSION } from '../lib/version.ts';

const DAY_MS = 86_400_000;

function expected(what: string): never {
  throw new InvalidArgumentError(`Expected ${what}.`);
}

function asBoolean(text: string): boolean {
  if (/^(1|t|true)$/i.test(text)) return true;
  return /^(0|f|false)$/i.test(text) ? false : expected('true or false');
}

function asDurationMs(text: string): number {
  const ms = parseDurationMs(text);
  return ms && ms <= 7 * DAY_MS ? ms : expected('a duration from 1ms to 168h, such as 30s or 5m');
}

const asPort = (text: string): number => parsePort(text) ?? expected('a port from 0 to 65535');

const asMebibytes = (text: string): number =>
  /^\d+$/.test(text) && Number(text) <= 256 ? Number(text) : expected('a whole number from 0 to 256');

/** False when turned off. */
function asBindAddress(text: string): ListenAddress | false {
  if (text === '0' || text === '') return false;
  return (
    parseListenAddress(text) ?? expected('host:port or :port, with a port from 0 to 65535, or 0 for none')
  );
}

const asName = (text: string): string =>
  isLegalName(text) ? text : expected('a Kubernetes name: lower-case letters, digits and "-"');

/** Items are separated by commas, and the flag may be repeated. */
const asListOf =
  <Item>(parse: (text: string) => Item | undefined, what: string) =>
  (text: string, earlier: Item[] = []): Item[] => [
    ...earlier,
    ...text
      .split(',')
      .filter((part) => part.trim())
      .map((part) => parse(part) ?? expected(what)),
  ];

const asCidrs = asListOf<Cidr>(parseCidr, 'CIDRs separated by commas, such as 10.96.0.0/12');

const asIntegrations = asListOf<IntegrationName>(
  (text) => INTEGRATION_NAMES.find((each) => each === text.trim()),
  `some of ${INTEGRATION_NAMES.join(', ')}, separated by commas`,
);

/** It becomes a label value, a tag and a part of names. */
const asClusterId = (text: string): string =>
  /^[a-z0-9]([-a-z0-9]{0,34}[a-z0-9])?$/.test(text)
    ? text
    : expected('up to 36 lower-case letters, digits and "-"');

/** `parsed` is never set: it carries the type of the option's value. */
type Flag<Value> = Option & { readonly parsed?: [Value] };

/** Makes the flags of one type. A default is written as it would be typed. */
const flagsOfType =
  <Value>(argument: string, parse: (text: string) => Value) =>
  (name: string, fallback: string | boolean | undefined, help: string): Flag<Value> => {
    const option = new Option(`--${name} ${argument}`, help).argParser(parse);
    return fallback === undefined ? option : option.default(parse(String(fallback)), String(fallback));
  };

const name = flagsOfType('<name>', asName);
const address = flagsOfType('<address>', asBindAddress);
const duration = flagsOfType('<duration>', asDurationMs);
const toggle = flagsOfType('[boolean]', asBoolean);
const port = flagsOfType('<port>', asPort);
const mebibytes = flagsOfType('<MiB>', asMebibytes);
const path = flagsOfType('<path>', String);

/** A flag without a default. */
const optional = <Value>(
  flags: string,
  help: string,
  parse: (text: string) => Value,
): Flag<Value | undefined> => new Option(flags, help).argParser(parse);

const FLAGS = {
  namespace: name(
    'namespace',
    undefined,
    "the namespace of the plugin's records and of the webhook's Service and Secret",
  ).makeOptionMandatory(),
  logLevel: new Option('--log-level <level>', 'the least level to log')
    .choices(LOG_LEVELS)
    .default('info', 'info') as Flag<LogLevel>,
  metricsBindAddress: address('metrics-bind-address', ':8080', 'where to serve /metrics; 0 for nowhere'),
  healthProbeBindAddress: address(
    'health-probe-bind-address',
    ':8081',
    'where to serve /healthz and /readyz; 0 for nowhere',
  ),
  leaderElect: toggle('leader-elect', true, 'reconcile only while holding the Lease'),
  leaderElectNamespace: optional(
    '--leader-elect-namespace <name>',
    "the Lease's namespace, if not the pod's own",
    (text) => text && asName(text),
  ),
  leaseDurationMs: duration('leader-elect-lease-duration', '15s', 'how long others wait for a silent leader'),
  renewDeadlineMs: duration(
    'leader-elect-renew-deadline',
    '10s',
    'how long a leader that cannot renew goes on',
  ),
  retryPeriodMs: duration(
    'leader-elect-retry-period',
    '2s',
    'the time between attempts to take or renew the Lease',
  ),
  reconcileIntervalMs: duration('reconcile-interval', '30s', 'the time between sweeps'),
  webhookHost: optional('--webhook-host <host>', 'the address to serve webhooks on, if not all', String),
  webhookPort: port('webhook-port', '9443', 'the port to serve webhooks on; 0 for none'),
  certDir: path(
    'cert-dir',
    '/var/run/webhook-certs',
    'holds tls.crt and tls.key for when the Secret cannot be used',
  ),
  webhookCertDir: optional('--webhook-cert-dir <path>', 'another name for --cert-dir', String),
  webhookServiceName: name(
    'webhook-service-name',
    'whereabouts-webhook-service',
    'the Service that the certificate is for',
  ),
  webhookSecretName: name(
    'webhook-secret-name',
    'whereabouts-webhook-cert',
    'the Secret that keeps the certificates',
  ),
  webhookConfigName: name(
    'webhook-config-name',
    'whereabouts-validating-webhook-configuration',
    'the ValidatingWebhookConfiguration whose caBundle to keep current',
  ),
  cleanupTerminatingPods: toggle(
    'cleanup-terminating-pods',
    DEFAULT_POLICY.cleanupTerminatingPods,
    "free a pod's addresses once it is being deleted",
  ),
  cleanupDisruptedPods: toggle(
    'cleanup-disrupted-pods',
    DEFAULT_POLICY.cleanupDisruptedPods,
    'free the addresses of a pod evicted from an unreachable node',
  ),
  verifyNetworkStatus: toggle(
    'verify-network-status',
    DEFAULT_POLICY.verifyNetworkStatus,
    "free an address that its pod's network status contradicts",
  ),
  defaultLayout: new Option(
    '--default-layout <layout>',
    "the layout in the nodes' flat file, in which lost records are restored",
  )
    .choices(LAYOUTS)
    .default('ippool', 'ippool') as Flag<Layout>,
  historySizeMiB: mebibytes('history-size', '16', 'how much history to store; 0 for only its log lines'),
  serviceCidrs: optional(
    '--service-cidr <cidrs>',
    'warn of pools that overlap these, separated by commas',
    asCidrs,
  ),
  enable: optional('--enable <names>', 'the integrations to run, separated by commas', asIntegrations),
  clusterId: optional(
    '--cluster-id <id>',
    "marks what integrations make elsewhere, if not the kube-system namespace's UID",
    asClusterId,
  ),
  announcer: new Option('--load-balancer-announcer <name>', "who is handed a load balancer's address")
    .choices(Object.keys(ANNOUNCERS))
    .default('metallb', 'metallb') as Flag<Announcer>,
  remoteEndpointsSecret: optional(
    '--remote-endpoints-secret <name>',
    "the Secret with the kubeconfig of the gateway's cluster, if that is not this one",
    asName,
  ),
  remoteEndpointsNamespace: optional(
    '--remote-endpoints-namespace <name>',
    'the namespace in which RemoteEndpoints are published',
    asName,
  ),
  netboxSecret: name('netbox-secret', DEFAULT_SECRETS.netbox, "the Secret with NetBox's URL and token"),
  openstackSecret: name('openstack-secret', DEFAULT_SECRETS.openstack, 'the Secret with clouds.yaml'),
  openstackCloud: optional(
    '--openstack-cloud <name>',
    'the cloud to use, if clouds.yaml has several',
    String,
  ),
};

export type Flags = {
  readonly [Key in keyof typeof FLAGS]: (typeof FLAGS)[Key] extends Flag<infer Value> ? Value : never;
};

function readFlags(command: Command): Flags {
  const flags = Object.fromEntries(
    Object.entries(FLAGS).map(([key, flag]) => [key, command.getOptionValue(flag.attributeName())]),
  ) as Flags;
  const { leaseDurationMs, renewDeadlineMs, retryPeriodMs } = flags;
  if (leaseDurationMs <= renewDeadlineMs || renewDeadlineMs <= retryPeriodMs * 1.2) {
    command.error(
      `error: --leader-elect-lease-duration (${leaseDurationMs}ms) must exceed --leader-elect-renew-deadline ` +
        `(${renewDeadlineMs}ms), and that 1.2 times --leader-elect-retry-period (${retryPeriodMs}ms)`,
    );
  }
  return { ...flags, certDir: flags.webhookCertDir ?? flags.certDir };
}

export function commandLine(run: (flags: Flags) => Promise<void>): Command {
  const program = new Command('whereabouts-operator')
    .description('Frees the addresses of dead pods, assigns node slices and validates Whereabouts records.')
    .version(VERSION);
  const controller = program.command('controller').description('run the reconcilers and serve the webhooks');
  for (const each of Object.values(FLAGS)) controller.addOption(each);
  controller.action(() => run(readFlags(controller)));
  return program;
}
