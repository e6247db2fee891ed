import { type Address, formatAddress, sameAddress } from '../lib/address/address.ts';
import { contains } from '../lib/address/cidr.ts';
import { isBetweenBounds } from '../lib/inventory/address-pool-usage.ts';
import { addressKey } from '../lib/inventory/allocation-index.ts';
import { isUsable, reservedAt } from '../lib/pools/pool.ts';
import { MIRRORS } from '../lib/records/integrations.ts';
import { keyOf, type Named } from '../lib/records/names.ts';
import { isAt } from '../lib/store/allocation.ts';
import { describeOwner, formatOwnerRef } from '../lib/store/owner-ref.ts';
import { claimRef, serviceRef } from '../lib/store/owner.ts';
import { type AllocationRow, AllocationRows, STATES } from './allocation-rows.ts';
import type { Subject } from './arguments.ts';
import { Exit } from './exit.ts';
import { type Inventory, takeInventory } from './inventory.ts';
import type { Page } from './output/page.ts';
import { shortDuration, some } from '../lib/words.ts';
import type { Session } from './session.ts';

export async function who(session: Session, subject: Subject): Promise<Exit> {
  const inventory = await takeInventory(session, subject);
  const addresses =
    'address' in subject ? atAddress(inventory, subject.address) : ofPod(inventory, subject.pod);
  const reserved = 'address' in subject ? reservationsOf(inventory, subject.address) : [];
  session.terminal.show({
    data: { namespace: session.namespace, addresses, ...(reserved.length > 0 && { reserved }) },
    draw(page) {
      for (const each of addresses) draw(page, each, inventory.nowMs);
      for (const { address, addressPool, description, source, url } of reserved) {
        page.gap();
        page.fields({
          Address: { text: address, tone: 'strong' },
          State: { text: source ? `taken in ${MIRRORS[source]}` : 'reserved', tone: 'strong' },
          AddressPool: addressPool,
          Description: description,
          Link: url,
        });
      }
      if (addresses.length + reserved.length === 0) page.paragraph(nothingFor(inventory, subject));
    },
  });
  return addresses.length + reserved.length > 0 ? Exit.healthy : Exit.problems;
}

const usablePools = ({ snapshot }: Inventory) =>
  [...(snapshot.addressPools?.values() ?? [])].filter(isUsable);

const reservationsOf = (inventory: Inventory, address: Address) =>
  usablePools(inventory).flatMap((pool) => {
    const reserved = reservedAt(pool, address);
    if (!reserved) return [];
    const { description, source, url } = reserved;
    return { address: formatAddress(address), addressPool: pool.name, description, source, url };
  });

function atAddress(inventory: Inventory, address: Address): AllocationRow[] {
  const { byAddress, remnants, unexplained } = inventory.index;
  const rows = new AllocationRows(inventory);
  return [
    ...(byAddress.get(addressKey(address)) ?? []).flatMap((each) => rows.ofAllocation(each) ?? []),
    ...unexplained.filter((each) => sameAddress(each.address, address)).map((each) => rows.ofReport(each)),
    ...remnants.filter((each) => isAt(each, address)).map((each) => rows.ofRemnant(each, address)),
  ];
}

function ofPod(inventory: Inventory, name: Named): AllocationRow[] {
  const { byOwner, remnants, unexplained } = inventory.index;
  const rows = new AllocationRows(inventory);
  const pod = inventory.snapshot.pods.get(keyOf(name));
  const owners = new Set([
    keyOf(name),
    formatOwnerRef({ ...name, kind: 'resting' }),
    serviceRef(name),
    ...[name.name, ...(pod?.claims?.values() ?? [])].map((claim) =>
      claimRef({ namespace: name.namespace, name: claim }),
    ),
  ]);
  const reported = unexplained.filter((each) => each.pod === pod).map((each) => rows.ofReport(each));
  return [
    ...[...owners]
      .flatMap((owner) => byOwner.get(owner) ?? [])
      .flatMap((each) => rows.ofAllocation(each) ?? []),
    ...reported.filter(({ state }) => state !== 'foreign'),
    ...remnants.filter(({ owner }) => owners.has(owner.ref)).map((each) => rows.ofRemnant(each)),
  ];
}

function nothingFor(inventory: Inventory, subject: Subject): string {
  const { snapshot, index } = inventory;
  if ('pod' in subject) {
    const name = keyOf(subject.pod);
    return snapshot.pods.get(name)
      ? `Pod ${name} has no address from Whereabouts.`
      : `There is no pod ${name}, and no address is held for it.`;
  }
  const { address } = subject;
  const pools = index.pools.filter(({ ref }) => contains(ref.subnet, address));
  const blocked = pools.find((pool) => pool.blocked.has(address.value));
  if (blocked) return `${formatAddress(address)} has a malformed entry in pool ${blocked.name}: run "check".`;
  const named = usablePools(inventory).filter((pool) => isBetweenBounds(pool, address));
  const where = some((named.length > 0 ? named : pools).map(({ name }) => name));
  return `Nobody has ${formatAddress(address)}. It lies in ${where ? `pool ${where}` : 'no pool'}.`;
}

function draw(page: Page, row: AllocationRow, nowMs: number): void {
  const { address, state, owner, pod, since, until } = row;
  const { wide } = page.layout;
  page.gap();
  page.fields({
    Address: address && { text: address, tone: 'strong' },
    State: { text: state, tone: STATES[state] },
    Owner: describeOwner(owner),
    Pod: pod === owner ? undefined : pod,
    Interface: row.interface,
    Node: row.node,
    Network: row.network,
    Pool: row.pool,
    AddressPool: row.addressPool,
    Age: since && shortDuration(nowMs - Date.parse(since)) + (wide ? ` (${since})` : ''),
    Until: until,
    Reservation: wide || state === 'reservation-only' ? row.reservation : undefined,
    Container: wide ? row.containerId : undefined,
    Problem: row.problem,
  });
}
