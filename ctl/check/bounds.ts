import { type Address, formatAddress, parseAddress, sameAddress } from '../../lib/address/address.ts';
import { atOrdinal, ordinalBases } from '../../lib/allocation/ordinals.ts';
import { canHandOut } from '../../lib/config/ranges.ts';
import { addressKey } from '../../lib/inventory/allocation-index.ts';
import { networksNamed, networksOfPool } from '../../lib/inventory/networks.ts';
import { reportedAddresses } from '../../lib/inventory/reported-addresses.ts';
import { keyOf, nameOf } from '../../lib/records/names.ts';
import { ordinalOf, type Pod, POD_ANNOTATIONS, PODS } from '../../lib/records/pod.ts';
import { isObject, tryJson } from '../../lib/unknown.ts';
import type { Inventory } from '../inventory.ts';
import { collect, type Session } from '../session.ts';

const REMEDY = 'Delete the pod, so that it gets another address, or correct the bounds and exclusions';

/** The records are right, so it is no problem and leaves the exit status alone. */
export interface Warning {
  readonly kind: 'out-of-bounds';
  readonly message: string;
  readonly remedy: string;
  readonly address: string;
  readonly pool: string;
  readonly owner: string;
}

/** Live pods with an address that their network no longer offers, and that they did not request. */
export async function outOfBounds({ api }: Session, inventory: Inventory): Promise<Warning[]> {
  const strays = straysIn(inventory);
  if (strays.length === 0) return [];
  const suspects = new Set(strays.map(({ pod }) => pod));
  const requests = new Map(
    await collect(api, PODS, undefined, (pod) => {
      const key = keyOf(nameOf(pod));
      return suspects.has(key) ? ([key, requestedBy(pod)] as const) : undefined;
    }),
  );
  return strays
    .filter(({ pod, address }) => requests.get(pod)?.every((each) => !sameAddress(each, address)))
    .map(({ pod, address, pool, owner }) => ({
      kind: 'out-of-bounds',
      message: `pod ${pod} has ${formatAddress(address)} in pool ${pool}, which its network now excludes or has outside its bounds`,
      remedy: REMEDY,
      address: formatAddress(address),
      pool,
      owner,
    }));
}

function straysIn({ snapshot, index, verdicts }: Inventory) {
  const reports = new Map(
    [...snapshot.pods.values()]
      .flatMap(reportedAddresses)
      .map((each) => [`${each.podref} ${addressKey(each.address)}`, each]),
  );
  return index.pools.flatMap(({ ref, allocations }) => {
    const ofPool = networksOfPool(snapshot, ref);
    return [...allocations.values()].flatMap((allocation) => {
      const [{ address }, podref] = [allocation, allocation.owner.ref];
      const report = reports.get(`${podref} ${addressKey(address)}`);
      const pod = report?.pod ?? snapshot.pods.get(podref);
      if (!pod || pod.terminating || pod.phase === 'finished' || verdicts.get(allocation)?.kind !== 'keep')
        return [];
      const networks = (report && networksNamed(snapshot, pod, report.network)) ?? ofPool;
      const ranges = networks.flatMap((network) => network.ranges);
      // Without a range in the definition, the nodes' flat files have it.
      if (ranges.length === 0 || ranges.some((range) => canHandOut(range, address))) return [];
      return [{ pod: keyOf(pod), address, pool: ref.name, owner: podref }];
    });
  });
}

/** The addresses in the pod's network selection, under `ips` or `cni-args.ips`, and those of its ordinal. */
function requestedBy(pod: Pod): Address[] {
  const { metadata } = pod;
  const ordinal = ordinalOf(pod);
  const ordinals =
    ordinal === undefined ? [] : (ordinalBases(pod) ?? []).map((base) => atOrdinal(base, ordinal));
  const selected = [tryJson(metadata.annotations?.[POD_ANNOTATIONS.networks] ?? '[]')]
    .flat()
    .filter(isObject)
    .flatMap((selection) => [selection, selection['cni-args']].filter(isObject))
    .flatMap(({ ips }) => ips)
    .flatMap((ip) => (typeof ip === 'string' ? (parseAddress(ip.split('/')[0] ?? '') ?? []) : []));
  return [...ordinals, ...selected];
}
