import { type Address, sameAddress } from '../address/address.ts';
import { holdId, isHold } from '../records/hold.ts';
import { reservationNames } from '../records/names.ts';
import { describeOwner } from '../records/owner.ts';
import type { Entry } from '../records/pool.ts';
import type { Reservation } from '../records/reservation.ts';
import { keyOf } from './facts.ts';
import type { Finding } from './finding.ts';
import type { Ledger } from './ledger.ts';
import { LONE } from './memory.ts';
import { networksNamed } from './pool-identity.ts';
import type { Sighting } from './sightings.ts';
import type { Owners, Snapshot } from './snapshot.ts';
import { judge, readableOwner, reports, type Rules, type Subject, usesClaim } from './verdict.ts';

/** How each name of the address ends, whatever its network. */
const nameEndings = (address: Address): string[] =>
  reservationNames('n', address).map((name) => name.slice(1));

/** A Go plugin's reservation has only its name, which cannot be read back. So each address is tried against it. */
export const isFor = ({ address: known, object }: Reservation, address: Address): boolean =>
  known
    ? sameAddress(known, address)
    : nameEndings(address).some((end) => `-${object.metadata.name}`.endsWith(end));

/**
 * Whether a reservation without an entry may go: undefined if not, else the doubt that must last first, if any.
 * `entries` are those that its owner has.
 */
export function judgeLone(
  reservation: Reservation,
  entries: readonly Entry[],
  owners: Owners,
  rules: Rules,
  nowMs: number,
): { doubt?: string } | undefined {
  const is: Subject['is'] = (address) => isFor(reservation, address);
  const ask = (id: string) =>
    judge({ holder: { ...reservation, id }, reservations: [reservation], is }, owners, rules, nowMs);
  const owner = readableOwner(reservation);
  const verdict = ask(reservation.id);
  if (isHold(reservation.id))
    return verdict.kind === 'free' || isUnclaimed(reservation, owners) ? {} : undefined;
  if (owner?.kind !== 'pod') return {};
  const pod = owners.pods.get(reservation.podref);
  if (pod && reports(pod, is)) return undefined;
  // The pod's word, or a newer sandbox's entry, must account for the interface of a pod that may be running.
  const replaced = entries.some(({ id, ifname }) => id !== reservation.id && ifname === reservation.ifname);
  if (replaced || (verdict.kind === 'free' && verdict.reason === 'status-differs')) return {};
  if (verdict.kind !== 'free') return pod?.phase === 'pending' ? {} : undefined;
  const wanted =
    reservation.sticky && ask(holdId({ kind: 'sticky', containerId: reservation.id })).kind !== 'free';
  return wanted ? undefined : { doubt: verdict.doubt };
}

/** A claim that exists keeps only what it lists, and what its pods report. */
function isUnclaimed(reservation: Reservation, { claims, pods }: Owners): boolean {
  const is: Subject['is'] = (address) => isFor(reservation, address);
  const owner = readableOwner(reservation);
  const claim = owner?.kind === 'ipamclaim' ? claims?.get(keyOf(owner)) : undefined;
  if (!claim || claim.addresses.some(is)) return false;
  return !Iterator.from(pods.values()).some((pod) => usesClaim(pod, claim) && reports(pod, is));
}

export const loneDoubtKey = ({ object: { metadata }, id }: Reservation, doubt: string): string =>
  `${metadata.namespace} ${metadata.name} ${id} ${doubt}`;

export function loneReservations(
  lone: readonly Reservation[],
  { byOwner, unexplained }: Ledger,
  snapshot: Snapshot,
  rules: Rules,
  nowMs: number,
): Finding[] {
  const isReported = lone.length > 0 ? reportedBy(unexplained, snapshot) : () => false;
  const findings = lone.flatMap((reservation): Finding[] => {
    const { address, podref, ifname, pool: poolName, object, restingUntilMs = 0 } = reservation;
    const { namespace = '', name } = object.metadata;
    const message = `reservation ${name} of ${describeOwner(podref, ifname)} has no pool entry`;
    const common = { namespace, poolName, address, podref, message };
    const entries = byOwner.get(podref)?.map(({ holding }) => holding.entry) ?? [];
    const verdict = isReported(reservation)
      ? undefined
      : judgeLone(reservation, entries, snapshot, rules, nowMs);
    if (!verdict) {
      const unproven = `${message}, and stays because the address may be in use`;
      return restingUntilMs > nowMs ? [] : [{ ...common, kind: 'unproven-reservation', message: unproven }];
    }
    const key = verdict.doubt === undefined ? undefined : loneDoubtKey(reservation, verdict.doubt);
    const doubt = key === undefined ? undefined : rules.memory.doubt(LONE, key, podref, nowMs);
    return [{ ...common, kind: 'lone-reservation', reservation, doubt }];
  });
  rules.memory.note(LONE, findings);
  return findings;
}

/** Whether some pod that has no entry for it reports a reservation's address, on a network that may be the same. */
function reportedBy(
  sightings: readonly Sighting[],
  snapshot: Snapshot,
): (reservation: Reservation) => boolean {
  const exact = new Set<string>();
  const endings = new Set<string>();
  for (const { pod, network, address } of sightings) {
    const networks = networksNamed(snapshot, pod, network);
    if (!networks) for (const end of nameEndings(address)) endings.add(end);
    for (const { networkName } of networks ?? []) {
      for (const name of reservationNames(networkName, address)) exact.add(name);
    }
  }
  return ({ object: { metadata } }) => {
    const name = `-${metadata.name}`;
    return (
      exact.has(metadata.name) || name.matchAll(/-/g).some(({ index }) => endings.has(name.slice(index)))
    );
  };
}
