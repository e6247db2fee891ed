import { Command, InvalidArgumentError, Option } from 'commander';
import { type Cidr, parseCidr } from '../lib/address/cidr.ts';
import { DEFAULT_POLICY, type Policy } from '../lib/cleanup/verdict.ts';
import { parseDurationMs } from '../lib/config/duration.ts';
import { LOG_LEVELS, type LogLevel } from '../lib/log.ts';
import { isLegalName } from '../lib/records/names.ts';
import { type ListenAddress, parseListenAddress, parsePort } from '../lib/serve/listen-address.ts';
import { VERSION } from '../lib/version.ts';

export interface Flags extends Policy {
  readonly namespace: string;
  readonly logLevel: LogLevel;
  /** False when turned off, as are the next two. */
  readonly metricsBindAddress: ListenAddress | false;
  readonly healthProbeBindAddress: ListenAddress | false;
  readonly webhookBindAddress: ListenAddress | false;
  readonly leaderElect: boolean;
  readonly leaderElectNamespace: string | undefined;
  readonly leaseDurationMs: number;
  readonly renewDeadlineMs: number;
  readonly retryPeriodMs: number;
  readonly reconcileIntervalMs: number;
  readonly certDir: string;
  readonly webhookServiceName: string;
  readonly webhookSecretName: string;
  readonly webhookConfigName: string;
  readonly serviceCidrs: readonly Cidr[];
}

/** The options as commander names them. */
interface Options extends Flags {
  readonly leaderElectLeaseDuration: number;
  readonly leaderElectRenewDeadline: number;
  readonly leaderElectRetryPeriod: number;
  readonly reconcileInterval: number;
  readonly webhookHost?: string;
  readonly webhookPort: number;
  readonly webhookCertDir?: string;
  readonly serviceCidr?: Cidr[];
}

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

function asBindAddress(text: string): ListenAddress | false {
  if (text === '0' || text === '') return false;
  return (
    parseListenAddress(text) ?? expected('host:port or :port, with a port from 0 to 65535, or 0 for none')
  );
}

const asName = (text: string): string =>
  isLegalName(text) ? text : expected('a Kubernetes name: lower-case letters, digits and "-"');

const asCidrs = (text: string, earlier: Cidr[] = []): Cidr[] => [
  ...earlier,
  ...text
    .split(',')
    .filter((part) => part.trim())
    .map((part) => parseCidr(part) ?? expected('CIDRs separated by commas, such as 10.96.0.0/12')),
];

/** A default is written as it would be typed. */
function option(flags: string, help: string, parse: (text: string) => unknown, fallback?: string): Option {
  const created = new Option(flags, help).argParser(parse);
  return fallback === undefined ? created : created.default(parse(fallback), fallback);
}

const toggle = (name: string, help: string, fallback: boolean): Option =>
  option(`${name} [boolean]`, help, asBoolean, String(fallback));

const controllerOptions = (): Option[] => [
  option(
    '--namespace <name>',
    "the namespace of the plugin's records and of the webhook's Service and Secret",
    asName,
  ).makeOptionMandatory(),
  new Option('--log-level <level>', 'the least level to log').choices(LOG_LEVELS).default('info', 'info'),
  option(
    '--metrics-bind-address <address>',
    'where to serve /metrics; 0 for nowhere',
    asBindAddress,
    ':8080',
  ),
  option(
    '--health-probe-bind-address <address>',
    'where to serve /healthz and /readyz; 0 for nowhere',
    asBindAddress,
    ':8081',
  ),
  toggle('--leader-elect', 'reconcile only while holding the Lease', true),
  option(
    '--leader-elect-namespace <name>',
    "the Lease's namespace, if not the pod's own",
    (text) => text && asName(text),
  ),
  option(
    '--leader-elect-lease-duration <duration>',
    'how long others wait for a silent leader',
    asDurationMs,
    '15s',
  ),
  option(
    '--leader-elect-renew-deadline <duration>',
    'how long a leader that cannot renew goes on',
    asDurationMs,
    '10s',
  ),
  option(
    '--leader-elect-retry-period <duration>',
    'the time between attempts to take or renew the Lease',
    asDurationMs,
    '2s',
  ),
  option('--reconcile-interval <duration>', 'the time between sweeps', asDurationMs, '30s'),
  option('--webhook-host <host>', 'the address to serve webhooks on, if not all', String),
  option('--webhook-port <port>', 'the port to serve webhooks on; 0 for none', asPort, '9443'),
  option(
    '--cert-dir <path>',
    'holds tls.crt and tls.key for when the Secret cannot be used',
    String,
    '/var/run/webhook-certs',
  ),
  option('--webhook-cert-dir <path>', 'another name for --cert-dir', String),
  option(
    '--webhook-service-name <name>',
    'the Service that the certificate is for',
    asName,
    'whereabouts-webhook-service',
  ),
  option(
    '--webhook-secret-name <name>',
    'the Secret that keeps the certificates',
    asName,
    'whereabouts-webhook-cert',
  ),
  option(
    '--webhook-config-name <name>',
    'the ValidatingWebhookConfiguration whose caBundle to keep current',
    asName,
    'whereabouts-validating-webhook-configuration',
  ),
  toggle(
    '--cleanup-terminating-pods',
    "free a pod's addresses once it is being deleted",
    DEFAULT_POLICY.cleanupTerminatingPods,
  ),
  toggle(
    '--cleanup-disrupted-pods',
    'free the addresses of a pod evicted from an unreachable node',
    DEFAULT_POLICY.cleanupDisruptedPods,
  ),
  toggle(
    '--verify-network-status',
    "free an address that its pod's network status contradicts",
    DEFAULT_POLICY.verifyNetworkStatus,
  ),
  new Option('--service-cidr <cidrs>', 'warn of pools that overlap these, separated by commas').argParser(
    asCidrs,
  ),
];

function flagsOf(options: Options, command: Command): Flags {
  const leaseDurationMs = options.leaderElectLeaseDuration;
  const renewDeadlineMs = options.leaderElectRenewDeadline;
  const retryPeriodMs = options.leaderElectRetryPeriod;
  if (leaseDurationMs <= renewDeadlineMs || renewDeadlineMs <= retryPeriodMs * 1.2) {
    command.error(
      `error: --leader-elect-lease-duration (${leaseDurationMs}ms) must exceed --leader-elect-renew-deadline ` +
        `(${renewDeadlineMs}ms), and that 1.2 times --leader-elect-retry-period (${retryPeriodMs}ms)`,
    );
  }
  return {
    ...options,
    leaseDurationMs,
    renewDeadlineMs,
    retryPeriodMs,
    leaderElectNamespace: options.leaderElectNamespace || undefined,
    reconcileIntervalMs: options.reconcileInterval,
    webhookBindAddress: options.webhookPort > 0 && { host: options.webhookHost, port: options.webhookPort },
    certDir: options.webhookCertDir ?? options.certDir,
    serviceCidrs: options.serviceCidr ?? [],
  };
}

export function commandLine(run: (flags: Flags) => Promise<void>): Command {
  const program = new Command('whereabouts-operator')
    .description('Frees the addresses of dead pods, assigns node slices and validates Whereabouts records.')
    .version(VERSION);
  const controller = program.command('controller').description('run the reconcilers and serve the webhooks');
  for (const each of controllerOptions()) controller.addOption(each);
  controller.action((options: Options) => run(flagsOf(options, controller)));
  return program;
}
