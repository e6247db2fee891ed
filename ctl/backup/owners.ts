// Whose a saved address would be today, had its records never been lost.
import { type Address, formatAddress, sameAddress } from '../../lib/address/address.ts';
import { overlaps } from '../../lib/address/cidr.ts';
import { REASONS } from '../../lib/cleanup/finding.ts';
import { GraceTracker } from '../../lib/cleanup/grace.ts';
import { DEFAULT_POLICY, judge, subjectOf, type Verdict } from '../../lib/cleanup/verdict.ts';
import { keyOf } from '../../lib/records/names.ts';
import { isMarkedReleased } from '../../lib/records/release-mark.ts';
import type { Allocation } from '../../lib/store/allocation.ts';
import { recordsAt } from '../../lib/store/backup.ts';
import { madeUpContainerId, type Owner, sameOwner } from '../../lib/store/owner.ts';
import type { Scene } from './scene.ts';
import { conflict, type Objection, obsolete } from './step.ts';

const verdictOn = (allocation: Allocation, { snapshot, nowMs }: Scene): Verdict =>
  judge(subjectOf(allocation), snapshot, { policy: DEFAULT_POLICY, grace: new GraceTracker() }, nowMs);

/** A static pod may run without its mirror, so a doubt about one counts for it. */
const hasEnded = (verdict: Verdict): verdict is Verdict & { kind: 'free' } =>
  verdict.kind === 'free' && (verdict.doubt === undefined || !verdict.reason.startsWith('pod-'));

/** One pod and interface, one claim or one Service, whichever sandbox or hold stands for it. */
export const isSameHolder = (a: Owner, b: Owner): boolean =>
  a.ref === b.ref && (a.ifName ?? b.ifName) === (b.ifName ?? a.ifName);

/** The allocation with the owner that a takeover, a DEL or the operator would have given it since. */
export function broughtUpToDate(saved: Allocation, scene: Scene): Allocation {
  const allocation = withNewerSandbox(saved, scene);
  const { owner, details } = allocation;
  const verdict = verdictOn(allocation, scene);
  if (verdict.kind === 'transfer') return { ...allocation, owner: verdict.to };
  if (owner.kind !== 'sandbox' || !owner.pod || !details) return allocation;
  if (hasEnded(verdict))
    return details.sticky
      ? { ...allocation, owner: { ...owner, kind: 'stateful-pod', pod: owner.pod } }
      : allocation;
  const pod = scene.snapshot.pods.get(owner.ref);
  const uid = pod?.staticUid ?? pod?.uid;
  if (!uid || details.inherited || [undefined, uid, pod?.uid].includes(details.podUid)) return allocation;
  // Another pod of that name has it. A late DEL of the saved sandbox must not free it.
  return {
    ...allocation,
    owner: { ...owner, containerId: madeUpContainerId(uid) },
    details: { ...details, podUid: uid, node: pod?.node, restoredBy: 'pod' },
  };
}

/** A reservation that has outlived its entry may name a later sandbox. */
function withNewerSandbox(saved: Allocation, { snapshot, index }: Scene): Allocation {
  if (saved.owner.kind !== 'sandbox' && saved.owner.kind !== 'stateful-pod') return saved;
  if (index.byOwner.get(saved.owner.ref)?.some(({ address }) => sameAddress(address, saved.address)))
    return saved;
  const newer = recordsAt(snapshot, snapshot.namespace, saved).find(
    ({ owner, details, provisional }) =>
      !provisional &&
      isSameHolder(owner, saved.owner) &&
      (details.writtenAtMs ?? 0) > (saved.details?.writtenAtMs ?? 0),
  );
  return newer ? { ...saved, owner: newer.owner, details: { ...newer.details, inherited: false } } : saved;
}

/** Why the owner has no use for the address any more. */
export function ownersObjection(allocation: Allocation, scene: Scene): Objection | undefined {
  const { owner, provisional } = allocation;
  if (provisional) return obsolete('its ADD had not finished');
  if (wasReleased(allocation, scene)) return obsolete('it was released by force');
  const isHold = owner.kind !== 'sandbox' && owner.kind !== 'nobody';
  const ended = isHold && scene.allHolds ? undefined : whyEnded(allocation, scene);
  if (ended) return obsolete(ended);
  const others = owner.kind === 'nobody' ? [] : otherAddresses(allocation, scene);
  if (others.length === 0) return undefined;
  const reason = `its owner has ${[...new Set(others.map(formatAddress))].join(' and ')} by now`;
  return isHold || allocation.details?.sticky ? conflict(reason) : obsolete(reason);
}

function whyEnded(allocation: Allocation, scene: Scene): string | undefined {
  const { owner } = allocation;
  // Its integration frees a Service's address, so no verdict does.
  if (owner.kind === 'service')
    return !owner.retain && scene.balancers?.has(keyOf(owner.service)) === false
      ? 'the load balancer is gone'
      : undefined;
  const verdict = verdictOn(allocation, scene);
  // A claim that lists other addresses is a conflict.
  return hasEnded(verdict) && verdict.reason !== 'claim-differs' ? REASONS[verdict.reason] : undefined;
}

function wasReleased({ owner, address, pool }: Allocation, { snapshot }: Scene): boolean {
  const witness =
    owner.kind === 'claim' ? snapshot.claims?.get(keyOf(owner.claim)) : snapshot.pods.get(owner.ref);
  if (witness?.released?.some((each) => sameAddress(each, address))) return true;
  const metadata = snapshot.pools.get(keyOf({ namespace: snapshot.namespace, name: pool.name }))?.content
    ?.metadata;
  return owner.kind === 'sandbox' && !!metadata && isMarkedReleased(metadata, address, owner.containerId);
}

/** Those that the owner has got in place of this one, by the records or by its own word. */
function otherAddresses(allocation: Allocation, scene: Scene): Address[] {
  const { owner, address } = allocation;
  const said = addressesSaid(owner, scene);
  const isSaid = (wanted: Address) => said.some((each) => sameAddress(each, wanted));
  const recorded = (scene.index.byOwner.get(owner.ref) ?? [])
    .filter((each) => servesAlike(each, allocation))
    // One ADD may give several addresses, and the backup may have caught it between two.
    .filter((each) => !(owner.kind === 'sandbox' && sameOwner(each.owner, owner)))
    .map((each) => each.address);
  // A status can be behind the records, so it vouches only for addresses that it lists together.
  const others = isSaid(address) ? recorded.filter((each) => !isSaid(each)) : [...recorded, ...said];
  const saved = scene.savedByOwner.get(owner.ref) ?? [];
  return others.filter(
    (other) =>
      other.family === address.family &&
      !saved.some((each) => isSameHolder(each.owner, owner) && sameAddress(each.address, other)),
  );
}

function addressesSaid(owner: Owner, { snapshot }: Scene): readonly Address[] {
  if (owner.kind === 'claim') {
    const claim = snapshot.claims?.get(keyOf(owner.claim));
    return claim && ['', owner.network].includes(claim.network) ? claim.addresses : [];
  }
  const pod = snapshot.pods.get(owner.ref);
  if (!pod || pod.phase === 'finished' || owner.ifName === undefined) return [];
  return pod.interfaces.flatMap(({ ifName, addresses }) => (ifName === owner.ifName ? addresses : []));
}

function servesAlike(a: Allocation, b: Allocation): boolean {
  const [one, other] = [a.owner, b.owner];
  if (!isSameHolder(one, other)) return false;
  if (one.kind === 'claim' && other.kind === 'claim')
    return [one.network, ''].includes(other.network) || one.network === '';
  if (other.kind !== 'sandbox' && other.kind !== 'stateful-pod') return true;
  if (a.details?.network !== undefined && b.details?.network !== undefined)
    return a.details.network === b.details.network;
  // Without its network's name, only the range tells which network an address is for.
  return a.pool.networkName === b.pool.networkName && overlaps(a.pool.subnet, b.pool.subnet);
}
