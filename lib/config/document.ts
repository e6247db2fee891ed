import type { ResultAddress } from '../cni/result.ts';
import { asAddress, asCidr, asList, asText, type Field, Fields, required } from './field.ts';
import { readJsonObject } from './json.ts';

/** A CNI network config. Only `cniVersion` and `name` are checked yet: each verb reads what it needs. */
export interface Document {
  readonly cniVersion: string;
  /** Empty when missing. */
  readonly name: string;
  /** As written. */
  readonly ipam?: Field;
  readonly fields: Fields;
}

export const readTopLevel = (text: string): Fields =>
  Fields.of({ path: '', value: readJsonObject(text, 'the network config') });

export function documentOf(fields: Fields): Document {
  return {
    cniVersion: fields.read('cniVersion', asText) ?? '0.1.0',
    name: fields.read('name', asText) ?? '',
    ipam: fields.read('ipam', ({ value }) => ({ path: '', value })),
    fields,
  };
}

export const readDocument = (text: string): Document => documentOf(readTopLevel(text));

/** The addresses a pod asks for through `runtimeConfig.ips` and `args.cni.ips`. */
export function requestedIps({ fields }: Document): string[] {
  const runtimeConfig = Fields.of(fields.get('runtimeConfig'));
  const cniArgs = Fields.of(Fields.of(fields.get('args')).get('cni'));
  return [...runtimeConfig.items('ips'), ...cniArgs.items('ips')].map(asText);
}

export const asResultAddress = (field: Field): ResultAddress => ({
  address: asCidr(required(field, 'address', '10.0.0.5/24')),
  gateway: Fields.of(field).read('gateway', asAddress),
});

/** The addresses of `prevResult`, or undefined without one. */
export function previousAddresses({ fields }: Document): ResultAddress[] | undefined {
  return fields.read('prevResult', (result) => Fields.of(result).items('ips').map(asResultAddress));
}

/**
 * The attachments that GC must keep, under either of the names that runtimes send. Undefined without a list.
 * A malformed item is an error, because skipping it would free a live address.
 */
export function validAttachments({
  fields,
}: Document): { containerId: string; ifName: string }[] | undefined {
  const lists = ['cni.dev/valid-attachments', 'cni.dev/attachments'].flatMap((key) => fields.get(key) ?? []);
  if (lists.length === 0) return undefined;
  const attachments = lists.flatMap(asList).map((item) => ({
    containerId: asText(required(item, 'containerID', '4f2a9c')),
    ifName: asText(required(item, 'ifname', 'net1')),
  }));
  return [...new Map(attachments.map((one) => [JSON.stringify(one), one])).values()];
}
