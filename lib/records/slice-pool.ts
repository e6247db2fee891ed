import { POOL_ANNOTATIONS } from '../store/pool.ts';
import { GROUP, type NodeSlicePool } from './kinds.ts';

/** What the operator notes on each NodeSlicePool that it serves. */
export const SLICE_POOL_ANNOTATIONS = {
  /** The object's name does not tell: it may be a `network_name`, a range or a CNI `name`. */
  networkName: POOL_ANNOTATIONS.networkName,
  /** The NetworkAttachmentDefinition that the spec follows, as `namespace/name`. */
  definition: `${GROUP}/definition`,
  /** The spec as the operator wrote it, by which the webhook tells its edits from those made by hand. */
  definedAs: `${GROUP}/defined-as`,
} as const;

export const describeSlicing = (spec: NodeSlicePool['spec']): string =>
  `${spec?.range ?? ''} in slices of ${spec?.sliceSize ?? ''}`;
