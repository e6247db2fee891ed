// What a Service's annotations ask for. No I/O.
import { CniError, quote } from '../../../../lib/cni/error.ts';
import { allocates } from '../../../../lib/config/network.ts';
import { matchesLabels } from '../../../../lib/config/selector.ts';
import type { DefinitionFacts } from '../../../../lib/inventory/facts.ts';
import { parseSelector } from '../../../../lib/pools/selector-text.ts';
import type { Selector } from '../../../../lib/pools/selector.ts';
import { isLegalName } from '../../../../lib/records/names.ts';
import { type Service, SERVICE_ANNOTATIONS } from '../../../../lib/records/service.ts';
import { Refusal } from '../refusal.ts';
import type { AttachedPod } from './pods.ts';

const { network: NETWORK, selector: SELECTOR } = SERVICE_ANNOTATIONS;

export interface Selection {
  /** The NetworkAttachmentDefinition, as `namespace/name`. */
  readonly network: string;
  readonly selector: Selector;
}

/** For a pod in the Service's namespace. */
export const selects = ({ network, selector }: Selection, pod: AttachedPod): boolean =>
  matchesLabels(selector, pod.labels) && pod.interfaces.some((each) => each.network === network);

/** Undefined for a Service that names no network. */
export function selectionOf({ metadata, spec }: Service): Selection | Refusal | undefined {
  const [named, text] = [NETWORK, SELECTOR].map((key) => metadata.annotations?.[key]?.trim());
  if (named === undefined) return undefined;
  const own = Object.entries(spec?.selector ?? {}).map((pair) => pair.join('='));
  if (own.length > 0)
    return new Refusal(
      'HasSelector',
      `With spec.selector, Kubernetes publishes the pods' primary addresses: remove it, and set the annotation ${SELECTOR}: ${text || own.join()}`,
    );
  if (spec?.type === 'ExternalName')
    return new Refusal(
      'ExternalName',
      'A Service of type ExternalName has no endpoints: change spec.type to ClusterIP',
    );
  const network = named.includes('/') ? named : `${metadata.namespace ?? ''}/${named}`;
  const parts = network.split('/');
  if (parts.length !== 2 || !parts.every(isLegalName))
    return new Refusal(
      'UnknownNetwork',
      `The annotation ${NETWORK} is ${quote(named)}: set it to one NetworkAttachmentDefinition, as NAME or NAMESPACE/NAME`,
    );
  if (!text)
    return new Refusal(
      'InvalidSelector',
      `No pods are chosen: set the annotation ${SELECTOR}, such as to app=db`,
    );
  try {
    return { network, selector: parseSelector('selector', text) };
  } catch (error) {
    if (!(error instanceof CniError)) throw error;
    return new Refusal('InvalidSelector', `Correct the annotation ${SELECTOR}: ${error.message}`);
  }
}

export const unknownNetwork = (network: string): Refusal =>
  new Refusal(
    'UnknownNetwork',
    `There is no NetworkAttachmentDefinition ${network}: create it, or correct the annotation ${NETWORK}`,
  );

/** Why the records of a network of ours cannot say which pod has an address. */
export function faultOf(
  network: string,
  { networks, problems: [problem] }: DefinitionFacts,
): Refusal | undefined {
  const refusal = (text: string) =>
    new Refusal('UnusableNetwork', `NetworkAttachmentDefinition ${network} ${text}`);
  if (problem) return refusal(`must be corrected: ${problem}`);
  if (networks.some(({ owner }) => owner === 'container'))
    return refusal('has "owner": "container", so its records name no pods: remove that key');
  return networks.length > 0 && !networks.some(allocates)
    ? refusal('has only static addresses, which belong to no one pod: give it a range or pools')
    : undefined;
}
