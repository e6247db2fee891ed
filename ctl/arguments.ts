import { InvalidArgumentError } from 'commander';
import { type Address, parseAddress } from '../lib/address/address.ts';
import { isLegalName, type Named } from '../lib/records/names.ts';
import { parseOwnerRef } from '../lib/store/owner-ref.ts';

export type Subject = { readonly address: Address } | { readonly pod: Named };

/** Also as it is pasted from `ip addr` or a URL: with a prefix length, a zone or brackets. */
const addressIn = (text: string): Address | undefined =>
  parseAddress(text.trim().replace(/^\[|(%[\w.-]+)?\]?(\/\d{1,3})?$/g, ''));

export function asAddress(text: string): Address {
  const address = addressIn(text);
  if (address) return address;
  throw new InvalidArgumentError('Expected an IP address, such as 10.0.0.5 or fd00::5.');
}

export function asSubject(text: string): Subject {
  const address = addressIn(text);
  if (address) return { address };
  const pod = parseOwnerRef(text.trim());
  // A namespace has no dots, so a mistyped 10.0.0.256/24 is not taken for a pod.
  if (pod && isLegalName(pod.name) && /^[a-z0-9-]+$/.test(pod.namespace)) return { pod };
  throw new InvalidArgumentError(
    'Expected an IP address, such as 10.0.0.5, or a pod, such as default/web-0.',
  );
}

export function asNetworkName(text: string): Named {
  const [namespace = '', name = '', ...more] = text.trim().split('/');
  if (more.length === 0 && isLegalName(namespace) && isLegalName(name)) return { namespace, name };
  throw new InvalidArgumentError('Expected a NetworkAttachmentDefinition, such as default/storage.');
}

export function asName(text: string): string {
  if (isLegalName(text)) return text;
  throw new InvalidArgumentError('Expected a Kubernetes name: lower-case letters, digits, "-" and ".".');
}
