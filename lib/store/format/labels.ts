// The labels by which reservations are listed. They are only an index: what a reservation means is in its content.
import type { Address } from '../../address/address.ts';
import { blockOf } from '../../allocation/blocks.ts';
import { GROUP } from '../../records/kinds.ts';
import { digestOf, labelValue } from '../../records/names.ts';
import { namespaceOf } from '../owner-ref.ts';
import type { Owner } from '../owner.ts';

const LABELS = {
  node: `${GROUP}/node`,
  layout: `${GROUP}/layout`,
  block: `${GROUP}/block`,
  owner: `${GROUP}/owner`,
  container: `${GROUP}/container`,
  claims: `${GROUP}/claims`,
  addressPool: `${GROUP}/address-pool`,
  namespace: `${GROUP}/namespace`,
} as const;

const blockValue = (networkName: string, family: number, block: bigint): string =>
  `${digestOf(networkName).slice(0, 12)}-${family}-${block.toString(16)}`;

const claimsValue = (namespace: string, network: string): string => digestOf(`${namespace} ${network}`);

export const SELECTORS = {
  sole: `${LABELS.layout}=address`,
  node: (node: string) => `${LABELS.node}=${labelValue(node)}`,
  owner: (ref: string) => `${LABELS.owner}=${digestOf(ref)}`,
  container: (id: string) => `${LABELS.container}=${digestOf(id)}`,
  claims: (namespace: string, network: string) => `${LABELS.claims}=${claimsValue(namespace, network)}`,
  addressPool: (name: string) => `${LABELS.addressPool}=${labelValue(name)}`,
  namespace: (name: string) => `${LABELS.namespace}=${labelValue(name)}`,
  blocks: (networkName: string, family: number, blocks: readonly bigint[]) =>
    `${LABELS.block} in (${blocks.map((block) => blockValue(networkName, family, block)).join()})`,
};

export const nodeLabel = (node: string | undefined) => ({ [LABELS.node]: node && labelValue(node) });

export const addressPoolLabels = (addressPool: string | undefined, ref: string) => ({
  [LABELS.addressPool]: addressPool && labelValue(addressPool),
  [LABELS.namespace]: addressPool && labelValue(namespaceOf(ref)),
});

/** `ref` is the owner's, or that of whoever a provisional record is meant for. */
export const soleLabels = (networkName: string, { family, value }: Address, owner: Owner, ref: string) => ({
  [LABELS.layout]: 'address',
  [LABELS.block]: blockValue(networkName, family, blockOf(value)),
  [LABELS.owner]: digestOf(ref),
  [LABELS.container]: owner.kind === 'sandbox' ? digestOf(owner.containerId) : undefined,
  [LABELS.claims]: owner.kind === 'claim' ? claimsValue(owner.claim.namespace, owner.network) : undefined,
});

/** A record that goes back to an IPPool keeps its owner's labels, so that a search under way still meets it. */
export const NOT_SOLE_LABELS = { [LABELS.layout]: undefined, [LABELS.block]: undefined };
