import { type Address, formatAddress, sameAddress } from '../lib/address/address.ts';
import { Evidence } from '../lib/cleanup/evidence.ts';
import { keyOf } from '../lib/cleanup/facts.ts';
import { addressKey } from '../lib/cleanup/ledger.ts';
import { isFor } from '../lib/cleanup/lone-reservations.ts';
import { networksNamed } from '../lib/cleanup/pool-identity.ts';
import { judge, readableOwner, subjectOf, usesClaim } from '../lib/cleanup/verdict.ts';
import { release } from '../lib/ipam/release.ts';
import { deleteReservation } from '../lib/ipam/reservations.ts';
import { Store } from '../lib/ipam/store.ts';
import { holdOf } from '../lib/records/hold.ts';
import { describeOwner } from '../lib/records/owner.ts';
import { type Holder, sameHolder } from '../lib/records/pool.ts';
import type { Reservation } from '../lib/records/reservation.ts';
import { Exit, Refusal } from './exit.ts';
import { type Inventory, takeInventory } from './inventory.ts';
import { markReleased } from './release-marks.ts';
import type { Session } from './session.ts';

export interface ReleaseFlags {
  readonly pool?: string;
  readonly reservation?: string;
  readonly force?: boolean;
  readonly dryRun?: boolean;
}

/** Throws a refusal if the address may be in use. It is asked after the records were read. */
type Guard = (reservations: readonly Reservation[]) => Promise<void>;

/** An entry with its reservations, or a reservation alone. */
export interface Target {
  readonly kind: 'pool' | 'reservation';
  readonly name: string;
  readonly networkName?: string;
  readonly holder: Holder;
  readonly reservations: readonly Reservation[];
  /** False when the record is no longer the one that was read. */
  readonly free: (store: Store, guard: Guard) => Promise<boolean>;
}

export async function releaseAddress(session: Session, address: Address, flags: ReleaseFlags): Promise<Exit> {
  const { api, namespace, terminal } = session;
  const text = formatAddress(address);
  const inventory = await takeInventory(session);
  const target = choose(targetsAt(inventory, address), text, flags);
  const { kind, name, holder } = target;
  const guard: Guard = async (reservations) => {
    if (flags.force) return;
    const reason = await whyInUse(new Evidence(api), inventory, { ...target, reservations }, address);
    if (reason) throw new Refusal(`${text} was not released: ${reason}. If nothing uses it, add --force`);
  };
  terminal.progress(`Releasing ${text}`);
  const unmarked =
    flags.force && !flags.dryRun ? await markReleased(session, inventory, target, address) : [];
  if (flags.dryRun) await guard(target.reservations);
  else if (!(await target.free(Store.open(api, namespace), guard))) {
    throw new Refusal(`${text} was not released: its record has just changed. See "who ${text}"`);
  }
  const owner = describeOwner(holder.podref, holder.ifname);
  terminal.show({
    data: {
      namespace,
      address: text,
      [kind]: name,
      owner: holder.podref,
      released: !flags.dryRun,
      warnings: unmarked.length > 0 ? unmarked : undefined,
    },
    draw(page) {
      page.paragraph(
        `${flags.dryRun ? 'Would release' : 'Released'} ${text} of ${owner} from ${kind} ${name}.`,
      );
      for (const warning of unmarked) page.paragraph(warning, { text: 'warning: ', tone: 'warning' });
    },
  });
  return Exit.healthy;
}

function targetsAt({ ledger }: Inventory, address: Address): Target[] {
  const entries = (ledger.byAddress.get(addressKey(address)) ?? []).map(
    ({ pool, holding: { entry, reservations } }): Target => ({
      kind: 'pool',
      name: pool.name,
      networkName: pool.networkName,
      holder: entry,
      reservations,
      free: (store, guard) =>
        release(store, {
          pool,
          expected: [address],
          matches: (each) => sameAddress(each.address, address) && sameHolder(each, entry),
          approve: (holding) => guard(holding.reservations).then(() => true),
          afterlife: 'outright',
        }).then((released) => released.length > 0),
    }),
  );
  // It was read before the pools. An ADD that has written an entry since rewrites it, and then the delete fails.
  const lone = ledger.lone
    .filter((each) => isFor(each, address))
    .map((reservation): Target => ({
      kind: 'reservation',
      name: reservation.object.metadata.name,
      networkName: reservation.networkName,
      holder: reservation,
      reservations: [reservation],
      free: (store, guard) => guard([reservation]).then(() => deleteReservation(store, reservation)),
    }));
  return [...entries, ...lone];
}

function choose(targets: readonly Target[], address: string, flags: ReleaseFlags): Target {
  const narrowed = flags.pool !== undefined || flags.reservation !== undefined;
  const [only, second] = targets.filter(({ kind, name }) => !narrowed || flags[kind] === name);
  if (only && !second) return only;
  if (targets.length === 0) throw new Refusal(`no pool and no reservation has ${address}`);
  const choices = targets.map(
    ({ kind, name, holder }) => `--${kind} ${name} for ${describeOwner(holder.podref)}`,
  );
  const problem = narrowed ? 'is not recorded there' : `has ${targets.length} records`;
  throw new Refusal(`${address} ${problem}. Choose one with:`, choices);
}

/** A hold needs no proof that it has ended, since ending it is what is asked for. A sandbox's address does. */
async function whyInUse(evidence: Evidence, inventory: Inventory, target: Target, address: Address) {
  const { holder, reservations } = target;
  const [owner, hold] = [readableOwner(holder), holdOf(holder.id)];
  const owners = await evidence.owners(holder);
  const verdict = judge(
    subjectOf({ ...holder, address }, reservations),
    owners,
    inventory.rules,
    inventory.nowMs,
  );
  const ended = verdict.kind === 'free' && verdict.doubt === undefined;
  const user =
    owner &&
    [...owners.pods.values()].find((pod) =>
      owner.kind === 'ipamclaim' ? usesClaim(pod, owner) : pod.phase !== 'finished' && (hold ?? !ended),
    );
  if (user) return `pod ${keyOf(user)} is ${user.terminating ? 'still terminating' : user.phase}`;
  const stranger = strangerAt(inventory, target, address);
  if (stranger) return `pod ${keyOf(stranger.pod)} says that it has the address`;
  return ended || hold ? undefined : `nothing shows that ${describeOwner(holder.podref)} has stopped`;
}

/** A pod that has the address without an entry, on a network that may be the same. */
const strangerAt = ({ ledger, snapshot }: Inventory, { networkName }: Target, address: Address) =>
  ledger.unexplained.find(
    (each) =>
      sameAddress(each.address, address) &&
      (networksNamed(snapshot, each.pod, each.network)?.some(
        (network) => network.networkName === (networkName ?? network.networkName),
      ) ??
        true),
  );
