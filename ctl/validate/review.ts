import { CniError, quote } from '../../lib/cni/error.ts';
import {
  type DefinedNetwork,
  networksIn,
  pluginsOf,
  withVersionChecked,
} from '../../lib/config/definition.ts';
import { readDocument, readTopLevel } from '../../lib/config/document.ts';
import { tryFields, tryText } from '../../lib/config/field.ts';
import type { FlatFile } from '../../lib/config/flat-file.ts';
import { nearest } from '../../lib/config/keys.ts';
import type { Network } from '../../lib/config/network.ts';
import { IPAM_TYPE, NO_IPAM_TYPE } from '../../lib/config/parse.ts';
import type { NamedPool } from '../../lib/pools/pool.ts';
import { reviewAddressPool } from './address-pool.ts';
import { onPersistentIps, onPrimaryNetwork } from './advice.ts';
import type { Found } from './input.ts';

/** What the plugin would make of one `ipam` block or AddressPool. */
export interface Review {
  readonly status: 'valid' | 'warning' | 'invalid' | 'skipped';
  readonly messages: readonly string[];
  /** One of these is set, unless it is invalid or skipped. */
  readonly network?: Network;
  readonly pool?: NamedPool;
}

const invalid = (message: string): Review => ({ status: 'invalid', messages: [message] });
const skipped = (message: string): Review => ({ status: 'skipped', messages: [message] });

/** At least one review, and one for each Whereabouts block of a config list. */
export function reviewConfig(found: Found, flatFile: FlatFile): Review[] {
  if ('error' in found) return [invalid(found.error)];
  if ('addressPool' in found) return [reviewAddressPool(found.addressPool)];
  const { config, fallbackName = '', standalone } = found;
  if (config.trim() === '') return [skipped('spec.config is empty, so the config is a file on each node')];
  try {
    const networks = withVersionChecked(config, networksIn(config, fallbackName, flatFile));
    return networks.length > 0
      ? networks.map((each) => reviewOf(each, config, standalone))
      : [whyNone(config)];
  } catch (error) {
    if (error instanceof CniError) return [invalid(error.message)];
    throw error;
  }
}

function reviewOf(defined: DefinedNetwork, config: string, standalone = false): Review {
  if ('error' in defined) return invalid(defined.error.message);
  const { network } = defined;
  const top = readTopLevel(config);
  const messages = [
    ...network.warnings,
    ...onPersistentIps(top),
    ...(standalone ? onPrimaryNetwork(top, network) : []),
  ];
  return { status: messages.length > 0 ? 'warning' : 'valid', network, messages };
}

function whyNone(config: string): Review {
  const { fields } = readDocument(config);
  if (tryText(fields.get('type')) === IPAM_TYPE) {
    return invalid('this is an ipam block alone (put it in a config: {"name": ..., "ipam": {...}})');
  }
  const plugins = pluginsOf(fields);
  const blocks = plugins
    .map((plugin) => tryFields(plugin.get('ipam')))
    .filter((ipam) => ipam.entries().length > 0);
  if (blocks.length === 0) {
    const members = plugins.flatMap((plugin) => plugin.entries());
    const stray = members.find(([, field]) => tryText(tryFields(field).get('type')) === IPAM_TYPE);
    return stray
      ? invalid(`unknown key ${quote(stray[1].path)} is ignored: did you mean "ipam"?`)
      : skipped('it has no ipam block');
  }
  const types = blocks.map((ipam) => tryText(ipam.get('type')) ?? '');
  if (types.includes('')) return invalid(NO_IPAM_TYPE);
  const typo = types.find((type) => nearest(type.toLowerCase(), [IPAM_TYPE]));
  return typo
    ? invalid(`unknown ipam type ${quote(typo)}: did you mean "${IPAM_TYPE}"?`)
    : skipped(`it uses ${types.join(', ')}, not ${IPAM_TYPE}`);
}
