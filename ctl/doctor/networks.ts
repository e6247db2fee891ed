import { withVersionChecked } from '../../lib/config/definition.ts';
import { isApiError } from '../../lib/kube/api-error.ts';
import { DEFINITIONS, networksOf } from '../../lib/records/definition.ts';
import { keyOf, nameOf } from '../../lib/records/names.ts';
import { counted } from '../../lib/words.ts';
import { collect, type Session } from '../session.ts';
import { error, type Finding, note, orOk, warning } from './finding.ts';

export async function checkNetworks({ api }: Session): Promise<Finding[]> {
  const definitions = await collect(api, DEFINITIONS, undefined, (definition) => {
    const { config } = definition.spec ?? {};
    if (typeof config !== 'string') return undefined;
    return { ...nameOf(definition), networks: withVersionChecked(config, networksOf(definition)) };
  }).catch((failure: unknown) => {
    if (isApiError(failure, 'no-such-kind')) return undefined;
    throw failure;
  });
  if (!definitions)
    return [note('There is no NetworkAttachmentDefinition CRD, so bounds and exclusions are unknown')];
  const findings = definitions.flatMap((definition) => {
    const remedy = `kubectl -n ${definition.namespace} edit network-attachment-definition ${definition.name}`;
    return definition.networks.flatMap((each) =>
      'error' in each
        ? error(`${keyOf(definition)}: ${each.error.message}`, remedy)
        : each.network.warnings.map((text) => warning(`${keyOf(definition)}: ${text}`, remedy)),
    );
  });
  const count = definitions.flatMap(({ networks }) => networks).length;
  return orOk(findings, `${counted(count, 'network')}, with no mistakes`);
}
