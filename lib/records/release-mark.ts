// `whereaboutsctl release --force` frees an address whose owner still seems to have it. The mark tells the node and the
// operator that the records are not lost, so that neither brings them back.
import { type Address, formatAddress, parseAddress, sameAddress } from '../address/address.ts';
import type { Metadata } from '../kube/resource.ts';
import { GROUP } from './kinds.ts';

/** On the pod or the claim. For a container that is no pod, on the pool. */
export const RELEASE_MARK = `${GROUP}/released`;

/** A pool outlives its containers, so its oldest marks make way. A node copies a mark into its journal within seconds. */
const MOST_MARKS = 256;

export interface ReleaseMark {
  readonly address: Address;
  /** Which use of the address it ends: a container's ID, or a claim's last pod. Without it, every use. */
  readonly scope?: string;
}

export function releaseMarks({ annotations }: Metadata): ReleaseMark[] {
  return (annotations?.[RELEASE_MARK]?.split(',') ?? []).flatMap((item) => {
    const [text = '', scope] = item.split('@');
    const address = parseAddress(text);
    return address ? [{ address, scope }] : [];
  });
}

export const isMarkedReleased = (metadata: Metadata, address: Address, scope: string): boolean =>
  releaseMarks(metadata).some(
    (mark) => sameAddress(mark.address, address) && (mark.scope ?? scope) === scope,
  );

/** The annotation's value with one more mark. */
export function withReleaseMark(metadata: Metadata, mark: ReleaseMark): string {
  const items = [...releaseMarks(metadata), mark].map(({ address, scope }) =>
    scope === undefined ? formatAddress(address) : `${formatAddress(address)}@${scope}`,
  );
  return [...new Set(items)].slice(-MOST_MARKS).join(',');
}
