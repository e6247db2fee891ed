import { CniError } from '../cni/error.ts';
import { checkVersion } from '../cni/versions.ts';
import { documentOf, readDocument, readTopLevel } from './document.ts';
import { Fields, tryFields, tryText } from './field.ts';
import { NO_FLAT_FILE } from './flat-file.ts';
import type { Network } from './network.ts';
import { IPAM_TYPE, parseNetwork } from './parse.ts';

export type DefinedNetwork = { network: Network } | { error: CniError };

/** Every Whereabouts `ipam` block in a NetworkAttachmentDefinition's `spec.config`: one config, or a list. */
export function networksIn(
  configText: string,
  fallbackName: string,
  flatFile = NO_FLAT_FILE,
): DefinedNetwork[] {
  if (configText.trim() === '') return [];
  return orError(() => {
    const top = readTopLevel(configText);
    // A runtime gives each plugin its list's name and version, whatever the plugin's own entry says.
    const inherited = top.entries().filter(([key]) => key === 'name' || key === 'cniversion');
    return pluginsOf(top)
      .filter(usesWhereabouts)
      .flatMap((plugin) =>
        orError(() => {
          const document = documentOf(new Fields([...plugin.entries(), ...inherited]));
          return [{ network: parseNetwork({ ...document, name: document.name || fallbackName }, flatFile) }];
        }),
      );
  });
}

/** A config's networks as ADD finds them: it refuses an unsupported `cniVersion` before it reads any. */
export function withVersionChecked(configText: string, networks: DefinedNetwork[]): DefinedNetwork[] {
  if (networks.length === 0) return [];
  return orError(() => {
    checkVersion(readDocument(configText).cniVersion, 'ADD');
    return networks;
  });
}

/** The entries of a config list, or the one config. */
export const pluginsOf = (top: Fields): Fields[] =>
  top.get('plugins') ? top.items('plugins').map(tryFields) : [top];

const usesWhereabouts = (plugin: Fields): boolean =>
  tryText(tryFields(plugin.get('ipam')).get('type')) === IPAM_TYPE;

function orError(parse: () => DefinedNetwork[]): DefinedNetwork[] {
  try {
    return parse();
  } catch (error) {
    if (error instanceof CniError) return [{ error }];
    throw error;
  }
}
