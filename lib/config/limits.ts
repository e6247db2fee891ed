import { CniError, Code } from '../cni/error.ts';

/** Set well above real use. They bound what one call can cost the node agent, which serves every other. */
export const LIMITS = {
  bytes: 1024 * 1024,
  nesting: 64,
  ranges: 1024,
  pools: 256,
  /** In one `exclude` or `pick_addresses` list. */
  listedAddresses: 16_384,
  /** Runs of consecutive addresses left in all ranges together, once exclusions are cut out. */
  spans: 262_144,
  /** In `addresses`, and in what one pod asks for. */
  fixedAddresses: 256,
  warnings: 32,
} as const;

export function checkLimit(what: string, count: number, limit: number, remedy: string): void {
  if (count > limit) {
    throw new CniError(
      Code.invalidConfig,
      `too many ${what}: ${count}, and the limit is ${limit} (${remedy})`,
    );
  }
}
