import { keyOf, nameOf } from '../../lib/cleanup/facts.ts';
import { networksIn } from '../../lib/config/definition.ts';
import { isApiError } from '../../lib/kube/api-error.ts';
import { DEFINITIONS } from '../../lib/records/definition.ts';
import { counted } from '../output/words.ts';
import { collect, type Session } from '../session.ts';
import { error, type Finding, note, orOk, warning } from './finding.ts';

export async function checkNetworks({ api }: Session): Promise<Finding[]> {
  const definitions = await collect(api, DEFINITIONS, undefined, (definition) => {
    const { config } = definition.spec ?? {};
    // Another plugin's config is not ours to judge, even if it is not JSON.
    const ours = typeof config === 'string' && config.includes('whereabouts');
    return ours
      ? { ...nameOf(definition), networks: networksIn(config, definition.metadata.name) }
      : undefined;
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
