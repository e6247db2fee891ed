// What both controllers read. One spec is one watch.
import { DEFINITIONS, type NetworkAttachmentDefinition } from '../lib/records/definition.ts';
import { NODE_SLICE_POOLS, type NodeSlicePool } from '../lib/records/kinds.ts';
import type { CacheSpec } from './runtime/watch-cache.ts';
import { type Definition, readDefinition } from './controllers/slices/definitions.ts';

/** Other plugins' definitions are kept too: they show that an address which a pod reports is none of ours. */
export const DEFINITION_CACHE: CacheSpec<NetworkAttachmentDefinition, Definition> = {
  resource: DEFINITIONS,
  trim: readDefinition,
};

/** Of all namespaces, as the clean-up needs them. */
export const SLICE_POOL_CACHE: CacheSpec<NodeSlicePool, NodeSlicePool> = {
  resource: NODE_SLICE_POOLS,
  trim: ({ metadata: { namespace, name }, spec, status }) => ({
    metadata: { namespace, name },
    spec,
    status,
  }),
};
