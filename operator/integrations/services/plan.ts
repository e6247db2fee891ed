// Which slices to write so that they list a Service's endpoints. No I/O.
import { isDeepStrictEqual } from 'node:util';
import type { EndpointSlice } from '../../../lib/records/endpoint-slice.ts';

const MOST_ENDPOINTS = 100;

type Listed = EndpointSlice['endpoints'][number];

/** What a consumer reads in a slice. */
export type Content = Pick<EndpointSlice, 'addressType' | 'ports' | 'endpoints'>;

/** What one slice is to hold. Without `old` it must be created. */
export interface Placement {
  readonly old?: EndpointSlice;
  readonly content: Content;
}

/** Endpoints can share a slice when they agree in this. */
export const shapeOf = ({ addressType, ports }: Pick<Content, 'addressType' | 'ports'>): string =>
  JSON.stringify([
    addressType,
    ...(ports ?? []).map((each) => [each.name, each.protocol, each.port, each.appProtocol]),
  ]);

const identityOf = ({ addresses, targetRef }: Listed): string =>
  `${addresses.join()} ${targetRef?.name ?? ''}`;

const asJson = (value: unknown): unknown => JSON.parse(JSON.stringify(value));

export const hasContent = (slice: EndpointSlice, content: Content): boolean =>
  shapeOf(slice) === shapeOf(content) && isDeepStrictEqual(slice.endpoints, asJson(content.endpoints));

/**
 * `groups` have one shape each, and any number of endpoints. An endpoint stays in its slice, so that one pod's change
 * is one write. A group without endpoints gets an empty slice. A slice that is not placed is no longer needed.
 */
export function placeEndpoints(groups: readonly Content[], slices: readonly EndpointSlice[]): Placement[] {
  const byShape = Map.groupBy(slices, shapeOf);
  const drafts = groups.flatMap((group) => draftsFor(group, byShape.get(shapeOf(group)) ?? []));
  const spare = new Set(slices).difference(new Set(drafts.map(({ old }) => old)));
  return drafts.map(({ old, content }) => {
    // The type of a slice's addresses cannot be changed.
    const reused = old ?? spare.values().find(({ addressType }) => addressType === content.addressType);
    if (reused) spare.delete(reused);
    return { old: reused, content };
  });
}

function draftsFor(group: Content, slices: readonly EndpointSlice[]): Placement[] {
  if (group.endpoints.length === 0) return [{ old: slices[0], content: group }];
  const unplaced = new Map(group.endpoints.map((each) => [identityOf(each), each]));
  const take = (identity: string): Listed[] => {
    const endpoint = unplaced.get(identity);
    return endpoint && unplaced.delete(identity) ? [endpoint] : [];
  };
  const drafts: Placement[] = slices.map((old) => ({
    old,
    content: { ...group, endpoints: old.endpoints.slice(0, MOST_ENDPOINTS).map(identityOf).flatMap(take) },
  }));
  const waiting = [...unplaced.values()];
  const roomIn = ({ content }: Placement): number => MOST_ENDPOINTS - content.endpoints.length;
  const fill = (draft: Placement): number =>
    draft.content.endpoints.push(...waiting.splice(0, roomIn(draft)));
  // A slice that must be written anyway takes newcomers for free.
  drafts.filter(({ old, content }) => old && !hasContent(old, content)).forEach(fill);
  while (waiting.length > 0) {
    const roomy = drafts.find((each) => roomIn(each) >= waiting.length);
    if (roomy) fill(roomy);
    else drafts.push({ content: { ...group, endpoints: waiting.splice(0, MOST_ENDPOINTS) } });
  }
  return drafts.filter(({ content }) => content.endpoints.length > 0);
}
