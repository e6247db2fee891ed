// The endpoints among the selected pods' addresses. No I/O.
import { type Address, formatAddress } from '../../../../lib/address/address.ts';
import type { Service } from '../../../../lib/records/service.ts';
import { type Endpoint, endpointOf, familiesOf, isReachable } from './endpoint.ts';
import type { Ownership, Report } from './ownership.ts';
import type { AttachedPod } from './pods.ts';

/** One annotation could list thousands. */
const MOST_PER_POD = 32;

/** An address that a selected pod reports, and that is not published. */
export interface Withheld {
  readonly pod: string;
  readonly address: string;
  readonly reason: string;
}

export interface Gathered {
  readonly endpoints: readonly Endpoint[];
  readonly withheld: readonly Withheld[];
}

interface Sources {
  readonly ownershipOf: (report: Report) => Ownership;
  readonly zoneOf: (node: string) => string | undefined;
}

/** In the order of the pods' names. */
export function gather(
  service: Service,
  network: string,
  pods: readonly AttachedPod[],
  sources: Sources,
): Gathered {
  const families = familiesOf(service);
  const isWanted = (address: Address): boolean => families.includes(address.family) && isReachable(address);
  const [endpoints, withheld]: [Endpoint[], Withheld[]] = [[], []];
  for (const pod of pods.toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
    const withhold = ({ address }: Report, reason: string): void => {
      // Its network status outlives its DEL.
      if (!pod.terminating) withheld.push({ pod: pod.name, address: formatAddress(address), reason });
    };
    const reports = reportsOf(pod, network).filter(({ address }) => isWanted(address));
    const own = new Map<string, Address>();
    for (const report of reports.slice(0, MOST_PER_POD)) {
      const ownership = sources.ownershipOf(report);
      if (ownership.kind === 'own') own.set(formatAddress(report.address), report.address);
      else if (ownership.kind === 'unproven') withhold(report, ownership.reason);
    }
    const excess = reports[MOST_PER_POD];
    if (excess) withhold(excess, `only a pod's first ${MOST_PER_POD} addresses count`);
    const zone = pod.node && sources.zoneOf(pod.node);
    endpoints.push(...own.values().map((address) => endpointOf(service, pod, address, zone)));
  }
  return { endpoints, withheld };
}

const reportsOf = (pod: AttachedPod, network: string): Report[] =>
  pod.interfaces
    .filter((each) => each.network === network)
    .flatMap(({ addresses, ifName, claim }) => addresses.map((address) => ({ pod, address, ifName, claim })));
