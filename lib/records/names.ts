import { createHash } from 'node:crypto';
import { type Cidr, formatCidr, masked } from '../address/cidr.ts';
import type { KubeObject } from '../kube/resource.ts';

export interface Named {
  readonly namespace: string;
  readonly name: string;
}

export const keyOf = ({ namespace, name }: Named): string => `${namespace}/${name}`;

export const nameOf = ({ metadata }: KubeObject): Named => ({
  namespace: metadata.namespace ?? '',
  name: metadata.name,
});

const DNS_SUBDOMAIN = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
const LABEL_VALUE = /^[a-z0-9]([-_.a-z0-9]{0,61}[a-z0-9])?$/i;

export const isLegalName = (name: string): boolean => name.length <= 253 && DNS_SUBDOMAIN.test(name);

export const digestOf = (text: string): string =>
  createHash('sha256').update(text).digest('hex').slice(0, 24);

/** The name itself when it is legal. Otherwise its readable part, kept apart from similar names by a digest. */
export function legalName(name: string): string {
  if (isLegalName(name)) return name;
  const words =
    name
      .slice(0, 200)
      .toLowerCase()
      .match(/[a-z0-9]+/g) ?? [];
  return [...words, digestOf(name)].join('-');
}

export const labelValue = (text: string): string => (LABEL_VALUE.test(text) ? text : digestOf(text));

export const joined = (...parts: (string | undefined)[]): string => parts.filter(Boolean).join('-');

/** A subnet as it is spelt at the end of a pool's name. */
export const rangeSuffix = (subnet: Cidr): string => formatCidr(masked(subnet)).replace(/[:/]/g, '-');

/** With node slices, `subnet` is the slice and `node` its node. */
export const poolName = (networkName: string, subnet: Cidr, node?: string): string =>
  legalName(joined(networkName, node, rangeSuffix(subnet)));

/** Every name that a network's NodeSlicePool may have; we create the first, the fork's. The second is upstream's. */
export function slicePoolNames(networkName: string, cniName: string, range: Cidr): [string, ...string[]] {
  if (networkName) return [legalName(networkName)];
  const fork = legalName(rangeSuffix(range));
  return isLegalName(cniName) && cniName !== fork ? [fork, cniName] : [fork];
}
