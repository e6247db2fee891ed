import { formatAddress, sameAddress } from '../../lib/address/address.ts';
import { RESERVATIONS } from '../harness/client.ts';
import type { Change } from './api-server.ts';
import type { Operator } from './operator.ts';
import type { Restorer } from './restorer.ts';
import type { Stage } from './runtime.ts';
import { describePort, hasFailedAdd, podrefOf, sameSlot } from './sandbox.ts';
import { annotation, changedHoldings, isSole } from './stored.ts';

const MOST_ROUNDS = 9;

/** Lets the restorers and the operator work undisturbed, until neither finds anything to do. */
export async function recover(
  { scheduler, ledger }: Stage,
  restorers: readonly Restorer[],
  operator: Operator,
) {
  let hasWaited = false;
  for (let round = 1; round <= MOST_ROUNDS; round++) {
    const swept = await operator.sweep();
    const restored = await Promise.all(restorers.map((each) => each.pass(`recover${round}`)));
    // A restorer's last word on a clash must come after the others' writes.
    if (round === 1 || swept || restored.includes(true)) continue;
    // An earlier sandbox's record, which a rollback has brought back, outweighs the pod's word until its wait ends.
    if (hasWaited || ledger.lostRecords().length === 0 || operator.waitsEndMs <= scheduler.nowMs) return;
    await scheduler.sleep(operator.waitsEndMs - scheduler.nowMs + 1);
    hasWaited = true;
  }
  scheduler.fail('hang', 'the restorers and the operator go on undoing what the others do');
}

/** What a node, a pod or a claim knows of is recorded again, unless someone else has got it meanwhile. */
export function checkRecovered({ scheduler, ledger, cluster, nodes }: Stage, restorers: readonly Restorer[]) {
  for (const { port, kept, address, missing, rival, underItsName } of ledger.lostRecords()) {
    const what = `${describePort(port)} still has ${formatAddress(address)} without its ${missing}`;
    // The operator cannot tell for which of a pod's sandboxes a mark was left.
    const wasForced = ledger.ports.some(
      ({ pod, forced }) => pod === port.pod && forced?.address === formatAddress(address),
    );
    if (!kept && port.pod.node.plan.journal && !port.forgotten) {
      const said = restorers[nodes.indexOf(port.pod.node)].reports
        .get(port)
        ?.find((each) => sameAddress(each.address, address));
      if (!(rival || underItsName) || said?.outcome.kind !== 'clash')
        scheduler.fail('unrestored', `${what}, and its node says ${said?.outcome.kind ?? 'nothing'}`);
    } else if (
      !rival &&
      !underItsName &&
      !wasForced &&
      (port.claim ? cluster.lists(port.claim, address) : !kept && cluster.reports(port.pod.name, [address]))
    ) {
      scheduler.fail('unrestored', `${what}, although its ${port.claim ? 'claim' : 'pod'} lists it`);
    }
  }
}

/** Judges each entry that is written with no ADD to account for it. */
export function checkRestoredEntries(
  { scheduler, ledger, server }: Stage,
  { plural, before, after }: Change,
): void {
  // An ADD's create that lands late. The audit judges what it leaves.
  if (plural === RESERVATIONS && !before && after && isSole(after) && !annotation(after, 'restored-by'))
    return;
  for (const { old, now: entry } of changedHoldings(server, plural)) {
    if (!entry || old?.id === entry.id || entry.id.startsWith('hold:')) continue;
    const port = ledger.portOf(entry.id, entry.ifname);
    if (port && hasFailedAdd(port)) continue;
    const text = formatAddress(entry.address);

    const victim = old && ledger.portOf(old.id, old.ifname);
    const succeeds = victim && port && sameSlot(port, victim) && port.age > victim.age;
    if (victim && !succeeds && ledger.addressesOf(victim)?.some((each) => sameAddress(each, entry.address)))
      scheduler.fail('restore', `${entry.id} takes ${text} from ${describePort(victim)}`);

    const forced = ledger.ports.find(
      (each) => each.forced?.address === text && podrefOf(each) === entry.podref,
    );
    const addedSince = (at: number) =>
      ledger.ports.some(
        (each) =>
          sameSlot(each, forced!) &&
          (hasFailedAdd(each) || each.calls.some(({ verb, ended }) => verb === 'ADD' && ended > at)),
      );
    // After a loss, a restore may have been under way before the mark was made.
    if (forced && ledger.lostAt === 0 && !addedSince(forced.forced!.at))
      scheduler.fail('restore', `${text} of ${describePort(forced)} is back after its release by force`);
  }
}
