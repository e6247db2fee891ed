import { type Address, formatAddress, sameAddress } from '../lib/address/address.ts';
import { Evidence } from '../lib/cleanup/evidence.ts';
import { judge, type Subject, subjectOf } from '../lib/cleanup/verdict.ts';
import { addressKey } from '../lib/inventory/allocation-index.ts';
import { usesClaim } from '../lib/inventory/facts.ts';
import { networksNamed } from '../lib/inventory/networks.ts';
import { keyOf } from '../lib/records/names.ts';
import { type Allocation, isAt } from '../lib/store/allocation.ts';
import { openStore } from '../lib/store/open.ts';
import { describeOwner } from '../lib/store/owner-ref.ts';
import type { Store } from '../lib/store/store.ts';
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
type Guard = (details: Subject['details']) => Promise<void>;

/** An allocation, or a remnant. */
export interface Target extends Pick<Allocation, 'owner' | 'details'> {
  readonly kind: 'pool' | 'reservation';
  readonly name: string;
  readonly pool?: Allocation['pool'];
  readonly poolName?: string;
  readonly networkName?: string;
  /** False when the record is no longer the one that was read. */
  readonly free: (store: Store, guard: Guard) => Promise<boolean>;
}

export async function releaseAddress(session: Session, address: Address, flags: ReleaseFlags): Promise<Exit> {
  const { api, namespace, terminal } = session;
  const text = formatAddress(address);
  const inventory = await takeInventory(session, { address });
  const target = choose(targetsAt(inventory, address), text, flags);
  const { kind, name, owner } = target;
  const guard: Guard = async (details) => {
    if (flags.force) return;
    const reason = await whyInUse(new Evidence(api), inventory, { ...target, details }, address);
    if (reason) throw new Refusal(`${text} was not released: ${reason}. If nothing uses it, add --force`);
  };
  terminal.progress(`Releasing ${text}`);
  const unmarked =
    flags.force && !flags.dryRun ? await markReleased(session, inventory, target, address) : [];
  if (flags.dryRun) await guard(target.details);
  else if (!(await target.free(openStore(api, namespace), guard))) {
    throw new Refusal(`${text} was not released: its record has just changed. See "who ${text}"`);
  }
  const who = describeOwner(owner.ref, owner.ifName);
  terminal.show({
    data: {
      namespace,
      address: text,
      [kind]: name,
      owner: owner.ref,
      released: !flags.dryRun,
      warnings: unmarked.length > 0 ? unmarked : undefined,
    },
    draw(page) {
      page.paragraph(
        `${flags.dryRun ? 'Would release' : 'Released'} ${text} of ${who} from ${kind} ${name}.`,
      );
      for (const warning of unmarked) page.paragraph(warning, { text: 'warning: ', tone: 'warning' });
    },
  });
  return Exit.healthy;
}

function targetsAt({ index }: Inventory, address: Address): Target[] {
  const allocations = (index.byAddress.get(addressKey(address)) ?? []).map(
    ({ pool, owner, details }): Target => ({
      kind: 'pool',
      name: pool.name,
      pool,
      poolName: pool.name,
      networkName: pool.networkName,
      owner,
      details,
      free: (store, guard) =>
        store.release({
          pool,
          target: { kind: 'allocation', address, owner },
          policy: 'outright',
          confirm: (now) => guard(now.details).then(() => true),
        }),
    }),
  );
  // An ADD that has come to rely on a remnant since the list has rewritten it, and then the removal fails.
  const remnants = index.remnants
    .filter((each) => isAt(each, address))
    .map((remnant): Target => {
      const details = { ...remnant.details, inherited: false };
      const free: Target['free'] = (store, guard) => guard(details).then(() => store.removeRemnant(remnant));
      return { ...remnant, kind: 'reservation', name: remnant.metadata.name, details, free };
    });
  return [...allocations, ...remnants];
}

function choose(targets: readonly Target[], address: string, flags: ReleaseFlags): Target {
  const narrowed = flags.pool !== undefined || flags.reservation !== undefined;
  const [only, second] = targets.filter(({ kind, name }) => !narrowed || flags[kind] === name);
  if (only && !second) return only;
  if (targets.length === 0) throw new Refusal(`no pool and no reservation has ${address}`);
  const choices = targets.map(({ kind, name, owner }) => `--${kind} ${name} for ${describeOwner(owner.ref)}`);
  const problem = narrowed ? 'is not recorded there' : `has ${targets.length} records`;
  throw new Refusal(`${address} ${problem}. Choose one with:`, choices);
}

/** A hold needs no proof that it has ended, since ending it is what is asked for. A sandbox's address does. */
async function whyInUse(evidence: Evidence, inventory: Inventory, target: Target, address: Address) {
  const { owner } = target;
  if (owner.kind === 'service' && (await evidence.isBalancer(owner.service)))
    return `${describeOwner(owner.ref)} is a load balancer still`;
  const isHold = owner.kind !== 'sandbox' && owner.kind !== 'unknown';
  const owners = await evidence.owners({ owner });
  const verdict = judge(subjectOf({ ...target, address }), owners, inventory.rules, inventory.nowMs);
  const ended = verdict.kind === 'free' && verdict.doubt === undefined;
  const user = [...owners.pods.values()].find((pod) =>
    owner.kind === 'claim' ? usesClaim(pod, owner.claim) : pod.phase !== 'finished' && (isHold || !ended),
  );
  if (user) return `pod ${keyOf(user)} is ${user.terminating ? 'still terminating' : user.phase}`;
  const stranger = strangerAt(inventory, target, address);
  if (stranger) return `pod ${keyOf(stranger.pod)} says that it has the address`;
  return ended || isHold ? undefined : `nothing shows that ${describeOwner(owner.ref)} has stopped`;
}

/** A pod that has the address without an allocation, on a network that may be the same. */
const strangerAt = ({ index, snapshot }: Inventory, { networkName }: Target, address: Address) =>
  index.unexplained.find(
    (each) =>
      sameAddress(each.address, address) &&
      (networksNamed(snapshot, each.pod, each.network)?.some(
        (network) => network.networkName === (networkName ?? network.networkName),
      ) ??
        true),
  );
