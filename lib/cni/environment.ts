import { parseAddress } from '../address/address.ts';
import { parseCidr } from '../address/cidr.ts';
import type { Attachment, Call, PodIdentity } from './call.ts';
import { CniError, Code, quote } from './error.ts';

const COMMANDS = ['ADD', 'DEL', 'CHECK', 'STATUS', 'GC', 'VERSION'] as const;
export type Command = (typeof COMMANDS)[number];

type Environment = Call['env'];

const ARGUMENTS = [
  ...['IgnoreUnknown', 'IP', 'GATEWAY'],
  ...['K8S_POD_NAMESPACE', 'K8S_POD_NAME', 'K8S_POD_UID', 'K8S_POD_INFRA_CONTAINER_ID'],
];

const invalid = (name: string, value: string, reason: string) =>
  new CniError(Code.badEnvironment, `invalid ${name} ${quote(value)}: ${reason}`);

/** The specification's rule for a container ID and for a network's name. */
export const isIdentifier = (text: string): boolean => /^[a-zA-Z0-9][a-zA-Z0-9_.-]*$/.test(text);

/** The kernel's rule. */
const isInterfaceName = (text: string): boolean =>
  Buffer.byteLength(text) <= 15 && !/[/:\s]/.test(text) && text !== '.' && text !== '..';

/** Undefined when the plugin was run by hand, without a command. */
export function readCommand({ CNI_COMMAND: text }: Environment): Command | undefined {
  if (!text) return undefined;
  const command = COMMANDS.find((known) => known === text);
  if (!command) throw invalid('CNI_COMMAND', text, `not a command (expected one of ${COMMANDS.join(', ')})`);
  return command;
}

/** What an ADD, DEL or CHECK is about. */
export function readAttachment(env: Environment, command: Command): Attachment {
  const needed = ['CNI_CONTAINERID', 'CNI_IFNAME', ...(command === 'DEL' ? [] : ['CNI_NETNS'])];
  const missing = needed.filter((name) => !env[name]);
  if (missing.length > 0) {
    throw new CniError(
      Code.badEnvironment,
      `missing ${missing.join(', ')} (the runtime must set this for ${command})`,
    );
  }
  const { CNI_CONTAINERID: containerId = '', CNI_IFNAME: ifName = '' } = env;
  if (!isIdentifier(containerId)) {
    throw invalid(
      'CNI_CONTAINERID',
      containerId,
      'not a container ID (expected letters, digits, "_", "." and "-", starting with a letter or digit)',
    );
  }
  if (!isInterfaceName(ifName)) {
    throw invalid(
      'CNI_IFNAME',
      ifName,
      'not an interface name (expected up to 15 bytes, without "/", ":" or spaces)',
    );
  }
  const pod = command === 'DEL' ? podIfReadable(env) : readArguments(env).pod;
  return pod ? { containerId, ifName, pod } : { containerId, ifName };
}

/** `CNI_ARGS`. The addresses are checked, and left as text. */
export function readArguments(env: Environment): { pod?: PodIdentity; ips: string[]; gateways: string[] } {
  const pairs = readPairs(env);
  const addresses = (key: string, isValid: (text: string) => unknown, example: string) => {
    const items = splitTrimmed(pairs.get(key) ?? '', ',');
    const bad = items.find((item) => !isValid(item));
    if (bad) throw invalid(`${key} in CNI_ARGS`, bad, `not an IP address (expected one such as ${example})`);
    return items;
  };
  return {
    pod: podOf(pairs),
    ips: addresses('IP', (text) => parseCidr(text) ?? parseAddress(text), '10.0.0.5 or 10.0.0.5/24'),
    gateways: addresses('GATEWAY', parseAddress, '10.0.0.1'),
  };
}

const splitTrimmed = (text: string, separator: string): string[] =>
  text
    .split(separator)
    .map((item) => item.trim())
    .filter((item) => item !== '');

function readPairs({ CNI_ARGS: text = '' }: Environment): Map<string, string> {
  const pairs = new Map<string, string>();
  for (const pair of splitTrimmed(text, ';')) {
    const equals = pair.indexOf('=');
    if (equals < 0) throw invalid('CNI_ARGS pair', pair, 'it has no "=" (expected KEY=value;KEY=value)');
    pairs.set(pair.slice(0, equals).trim(), pair.slice(equals + 1).trim());
  }
  const unknown = [...pairs.keys()].find((key) => !ARGUMENTS.includes(key));
  if (unknown !== undefined && !/^(1|true)$/i.test(pairs.get('IgnoreUnknown') ?? '')) {
    throw invalid(
      'CNI_ARGS key',
      unknown,
      'not one that this plugin reads (remove it, or add IgnoreUnknown=1)',
    );
  }
  return pairs;
}

function podOf(pairs: ReadonlyMap<string, string>): PodIdentity | undefined {
  const [namespace, name] = ['K8S_POD_NAMESPACE', 'K8S_POD_NAME'].map((key) => {
    const value = pairs.get(key);
    if (!value?.includes('/')) return value;
    throw invalid(`${key} in CNI_ARGS`, value, 'a "/" would make namespace/name ambiguous (remove it)');
  });
  if (!namespace || !name) return undefined;
  const uid = pairs.get('K8S_POD_UID');
  return uid ? { namespace, name, uid } : { namespace, name };
}

/** DEL finds its records by container and interface, so malformed arguments must not stop it. */
function podIfReadable(env: Environment): PodIdentity | undefined {
  try {
    return podOf(readPairs(env));
  } catch (error) {
    if (error instanceof CniError) return undefined;
    throw error;
  }
}
