import { formatAddress, sameAddress } from '../../address/address.ts';
import type { AllocatedAddress, Source } from '../../allocation/requests.ts';
import { CniError, Code } from '../../cni/error.ts';
import { canHandOut } from '../../config/ranges.ts';
import type { LiveSandbox } from './history.ts';

/**
 * A live sandbox may still use an address that went to another owner while its records were lost. A new address would
 * replace that one in the journal, and the duplicate would no longer be reported.
 */
export function refuseToMove(
  sandbox: LiveSandbox | undefined,
  sources: readonly Source[],
  given: readonly AllocatedAddress[],
): void {
  const lost = sandbox?.addresses.find(
    ({ pool, address }) =>
      !given.some((each) => sameAddress(each.address, address)) &&
      sources.some((each) => each.pool.name === pool.name && canHandOut(each.range, address)),
  );
  if (!lost) return;
  const problem = `this sandbox was given ${formatAddress(lost.address)}, which someone else has now`;
  throw new CniError(Code.tryLater, `${problem}: a new sandbox will get another address`);
}
