import { parseCidr, sameSubnet } from '../../lib/address/cidr.ts';
import type { Pool } from '../../lib/store/listing.ts';
import { Refusal } from '../exit.ts';
import { some } from '../../lib/words.ts';

/** `wanted` is a pool's name or range. */
export function choosePool<T extends { readonly pool: Pool }>(
  all: readonly T[],
  wanted: string,
  namespace: string,
): T {
  const range = parseCidr(wanted);
  const found = all.filter(
    ({ pool: { ref } }) => ref.name === wanted || (range && sameSubnet(range, ref.subnet)),
  );
  const [only, second] = found;
  if (only && !second) return only;
  const names = some((only ? found : all).map(({ pool }) => pool.name)) || 'none';
  throw new Refusal(
    only
      ? `several pools have the range ${wanted}: name one of ${names}`
      : `namespace ${namespace} has no pool ${wanted} (it has ${names})`,
  );
}
