import { type Address, formatAddress, sameAddress } from '../lib/address/address.ts';
import { contains } from '../lib/address/cidr.ts';
import { keyOf, type Named } from '../lib/cleanup/facts.ts';
import { addressKey } from '../lib/cleanup/ledger.ts';
import { isFor } from '../lib/cleanup/lone-reservations.ts';
import { describeOwner, podrefOf } from '../lib/records/owner.ts';
import type { Subject } from './arguments.ts';
import { Exit } from './exit.ts';
import { type Inventory, takeInventory } from './inventory.ts';
import type { Page } from './output/page.ts';
import { shortDuration, some } from './output/words.ts';
import type { Session } from './session.ts';
import { STATES, Tenancies, type Tenancy } from './tenancy.ts';

export async function who(session: Session, subject: Subject): Promise<Exit> {
  const inventory = await takeInventory(session);
  const addresses =
    'address' in subject ? atAddress(inventory, subject.address) : ofPod(inventory, subject.pod);
  session.terminal.show({
    data: { namespace: session.namespace, addresses },
    draw(page) {
      for (const each of addresses) draw(page, each, inventory.nowMs);
      if (addresses.length === 0) page.paragraph(nothingFor(inventory, subject));
    },
  });
  return addresses.length > 0 ? Exit.healthy : Exit.problems;
}

function atAddress(inventory: Inventory, address: Address): Tenancy[] {
  const { byAddress, lone, unexplained } = inventory.ledger;
  const tenancies = new Tenancies(inventory);
  return [
    ...(byAddress.get(addressKey(address)) ?? []).flatMap((each) => tenancies.ofEntry(each) ?? []),
    ...unexplained
      .filter((each) => sameAddress(each.address, address))
      .map((each) => tenancies.ofSighting(each)),
    ...lone.filter((each) => isFor(each, address)).map((each) => tenancies.ofReservation(each, address)),
  ];
}

function ofPod(inventory: Inventory, name: Named): Tenancy[] {
  const { byOwner, lone, unexplained } = inventory.ledger;
  const tenancies = new Tenancies(inventory);
  const pod = inventory.snapshot.pods.get(keyOf(name));
  const owners = new Set([
    keyOf(name),
    podrefOf({ ...name, kind: 'resting' }),
    ...[name.name, ...(pod?.claims?.values() ?? [])].map((claim) =>
      podrefOf({ kind: 'ipamclaim', namespace: name.namespace, name: claim }),
    ),
  ]);
  const reported = unexplained.filter((each) => each.pod === pod).map((each) => tenancies.ofSighting(each));
  return [
    ...[...owners]
      .flatMap((owner) => byOwner.get(owner) ?? [])
      .flatMap((each) => tenancies.ofEntry(each) ?? []),
    ...reported.filter(({ state }) => state !== 'foreign'),
    ...lone.filter(({ podref }) => owners.has(podref)).map((each) => tenancies.ofReservation(each)),
  ];
}

function nothingFor({ snapshot, ledger }: Inventory, subject: Subject): string {
  if ('pod' in subject) {
    const name = keyOf(subject.pod);
    return snapshot.pods.get(name)
      ? `Pod ${name} has no address from Whereabouts.`
      : `There is no pod ${name}, and no address is held for it.`;
  }
  const { address } = subject;
  const pools = ledger.pools.filter(({ ref }) => ref && contains(ref.subnet, address));
  const blocked = pools.find(({ content }) => content?.blocked.has(address.value));
  if (blocked) return `${formatAddress(address)} has a malformed entry in pool ${blocked.name}: run "check".`;
  const where = some(pools.map(({ name }) => name));
  return `Nobody has ${formatAddress(address)}. It lies in ${where ? `pool ${where}` : 'no pool'}.`;
}

function draw(page: Page, tenancy: Tenancy, nowMs: number): void {
  const { address, state, owner, pod, since, until } = tenancy;
  const { wide } = page.layout;
  page.gap();
  page.fields({
    Address: address && { text: address, tone: 'strong' },
    State: { text: state, tone: STATES[state] },
    Owner: describeOwner(owner),
    Pod: pod === owner ? undefined : pod,
    Interface: tenancy.interface,
    Node: tenancy.node,
    Network: tenancy.network,
    Pool: tenancy.pool,
    Age: since && shortDuration(nowMs - Date.parse(since)) + (wide ? ` (${since})` : ''),
    Until: until,
    Reservation: wide || state === 'reservation-only' ? tenancy.reservation : undefined,
    Container: wide ? tenancy.containerId : undefined,
    Problem: tenancy.problem,
  });
}
