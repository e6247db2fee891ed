import { NEARLY_FULL } from '../../lib/inventory/pool-usage.ts';
import type { Records } from '../../lib/inventory/snapshot.ts';
import { ADDRESS_POOLS } from '../../lib/records/address-pool.ts';
import { DEFINITIONS, networksOf } from '../../lib/records/definition.ts';
import { keyOf, nameOf } from '../../lib/records/names.ts';
import { ifReadable } from '../../lib/kube/tables.ts';
import { isApiError } from '../../lib/kube/api-error.ts';
import { listPools } from '../../lib/store/listing.ts';
import { counted, some } from '../../lib/words.ts';
import { type AddressPoolSummary, summariseAddressPools } from '../pools/address-pool-summary.ts';
import { collect, type Session } from '../session.ts';
import type { Workload } from '../workloads.ts';
import { APPLY_CRDS } from './crds.ts';
import { error, type Finding, note, orOk, warning } from './finding.ts';
import { checkPoolPermissions } from './permissions.ts';

/** Nothing, in a cluster that neither has nor names one. */
export async function checkAddressPools(
  session: Session,
  records: Records,
  workloads: readonly Workload[],
): Promise<Finding[]> {
  const pools = summariseAddressPools(records, listPools(records));
  const reading = collect(session.api, DEFINITIONS, undefined, (definition) => {
    const names = networksOf(definition).flatMap((each) => ('network' in each ? each.network.pools : []));
    return names.length > 0 ? { network: keyOf(nameOf(definition)), names } : undefined;
  });
  const users = (await ifReadable(reading)) ?? [];
  if (pools.length + users.length === 0) return [];
  if (!records.addressPools && (await lacksCrd(session)))
    return [
      error(
        `The AddressPool CRD is missing, so ${some(users.map(({ network }) => network))} can give no address`,
        APPLY_CRDS,
      ),
    ];

  const dangling = users.flatMap(({ network, names }) => {
    const missing = names.filter((name) => !records.addressPools?.get(name));
    if (missing.length === 0) return [];
    return (missing.length === names.length ? error : warning)(
      `${network} names AddressPools that do not exist: ${some(missing)}`,
      'Create them, or take them out of "pools"',
    );
  });
  const findings = [
    ...(await checkPoolPermissions(session, workloads)),
    ...dangling,
    ...pools.flatMap(findingsOn),
  ];
  return orOk(findings, `${counted(pools.length, 'AddressPool')}, with room`);
}

/** Throws if it is the caller who may not read them. */
const lacksCrd = ({ api }: Session): Promise<boolean> =>
  api.count(ADDRESS_POOLS).then(
    () => false,
    (failure: unknown) => {
      if (isApiError(failure, 'no-such-kind')) return true;
      throw failure;
    },
  );

function findingsOn({
  name,
  state,
  problem,
  usage,
  free,
  capacity,
  used,
  held,
  namespaces,
  outside,
  overlaps,
}: AddressPoolSummary): Finding[] {
  const [edit, show] = [`kubectl edit addresspool ${name}`, `See "pools ${name}"`];
  if (problem) return [error(`${name} cannot be used: ${problem}`, edit)];
  const isOpen = state === 'ready' || state === 'exhausted';
  const atQuota = namespaces.filter(({ used: has, quota }) => quota && has >= quota).map((each) => each.name);
  return [
    isOpen &&
      usage >= NEARLY_FULL &&
      warning(
        `${name} has ${free} of ${counted(capacity, 'address')} free`,
        `Look for leaks with "check", or add a range: ${edit}`,
      ),
    !isOpen &&
      note(
        `${name} is ${state === 'deleting' ? 'being deleted' : 'draining'}, with ${used} used and ${held} held`,
        show,
      ),
    isOpen &&
      atQuota.length > 0 &&
      warning(
        `${name} has no room in the quota of ${some(atQuota)}`,
        `Free addresses, or raise spec.quota: ${edit}`,
      ),
    outside.length > 0 &&
      note(
        `${name} would no longer give ${some(outside.map(({ address }) => address))}, which stay with their owners`,
        show,
      ),
    overlaps.length > 0 &&
      note(
        `${name} overlaps ${some(overlaps)}, which can give its addresses without its selectors and quota`,
      ),
  ].filter((each) => each !== false);
}
