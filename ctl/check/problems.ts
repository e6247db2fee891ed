import { formatAddress } from '../../lib/address/address.ts';
import { type Finding, isDue } from '../../lib/cleanup/finding.ts';
import type { Rules } from '../../lib/cleanup/verdict.ts';
import { ifReadable } from '../../lib/kube/tables.ts';
import { NODES } from '../../lib/records/pod.ts';
import { takeInventory } from '../inventory.ts';
import type { Session } from '../session.ts';
import { outOfBounds, type Warning } from './bounds.ts';
import { auditSlices, type SliceFinding } from './slices.ts';

type Kind = (Finding | SliceFinding)['kind'];

/** Long enough for most ADDs and DELs under way to end. */
const SECOND_LOOK_MS = 1000;
/** What an ADD or DEL under way does not look like. */
const LASTING: readonly Kind[] = ['orphan', 'expired-hold', 'stale-policy', 'malformed'];

const REMEDIES: Record<Kind, string> = {
  duplicate: 'Delete all but one of the pods. They get other addresses when they return',
  'missing-entry': 'Record the address in its pool, and create the pool if it is lost',
  'missing-reservation': 'Create the reservation',
  orphan: 'Free the address',
  'expired-hold': 'End the hold',
  'lone-reservation': 'Delete the reservation',
  'stale-policy': "Copy the claim's reclaim policy, or the network's sticky setting, into the records",
  'unproven-reservation': 'If nothing uses the address, free it with "release --force"',
  malformed: 'Correct the object with "kubectl edit"',
  'slice-overlap': "Drain one of the nodes, and remove its slice from the NodeSlicePool's status",
  'slice-unlisted': 'Run "doctor": the operator lists a slice for as long as it has addresses',
  'slice-orphan': 'Run "doctor": the operator takes back the empty slice of a deleted node',
  'slice-missing': 'Widen the range or make the slices smaller. If some are free, run "doctor"',
};
const DOUBTFUL = 'The operator acts if this lasts five minutes. To act now, use "release --force"';
const BY_URGENCY = Object.keys(REMEDIES);

export interface Problem {
  /** What `--fix` hands to the repair. Undefined for a problem that it leaves alone. */
  readonly repair?: Finding;
  readonly data: {
    readonly kind: Kind;
    readonly message: string;
    readonly fixable: boolean;
    readonly remedy: string;
    readonly address?: string;
    readonly pool?: string;
    readonly owner?: string;
  };
}

export interface CheckResult {
  readonly checked: Readonly<Record<'pools' | 'addresses' | 'reservations' | 'pods', number>>;
  readonly problems: readonly Problem[];
  readonly warnings: readonly Warning[];
  readonly rules: Rules;
}

/** The lists are not read at one instant. What work under way could explain counts only if it is seen twice. */
export async function findProblems(session: Session): Promise<CheckResult> {
  const first = await look(session);
  if (first.problems.every(({ data }) => LASTING.includes(data.kind))) return first;
  await session.api.clock.sleep(SECOND_LOOK_MS);
  const seen = new Set(first.problems.map(({ data }) => data.message));
  const second = await look(session);
  return { ...second, problems: second.problems.filter(({ data }) => seen.has(data.message)) };
}

async function look(session: Session): Promise<CheckResult> {
  const inventory = await takeInventory(session);
  const { snapshot, index, findings, rules, nowMs } = inventory;
  const sliced = [...(snapshot.slices?.values() ?? [])].length > 0;
  const nodes = sliced ? await ifReadable(session.api.list(NODES, undefined, { metadataOnly: true })) : [];
  const problems = [
    ...findings.map((finding) => problemOf(finding, nowMs)),
    ...auditSlices(inventory, new Set(nodes?.map(({ metadata }) => metadata.name))).map(
      ({ kind, message }) => ({
        data: { kind, message, fixable: false, remedy: REMEDIES[kind] },
      }),
    ),
  ];
  const checked = {
    pools: index.pools.length + index.unreadable.length,
    addresses: index.pools.reduce((sum, { allocations }) => sum + allocations.size, 0),
    reservations: [...snapshot.reservations.values()].length,
    pods: snapshot.podCount,
  };
  const rank = ({ data }: Problem) => BY_URGENCY.indexOf(data.kind);
  const warnings = await outOfBounds(session, inventory);
  return { checked, rules, warnings, problems: problems.sort((a, b) => rank(a) - rank(b)) };
}

function problemOf(finding: Finding, nowMs: number): Problem {
  const { kind, message, address, poolName: pool, podref: owner, gracePeriod } = finding;
  const fixable = isDue(finding, nowMs);
  const remedy = gracePeriod ? DOUBTFUL : REMEDIES[kind];
  return {
    repair: fixable ? finding : undefined,
    data: { kind, message, fixable, remedy, address: address && formatAddress(address), pool, owner },
  };
}
