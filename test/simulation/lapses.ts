import type { Excuse } from './excuses.ts';
import { type CallRecord, overlap, type Port, sameSlot } from './sandbox.ts';

/** The records of one address. */
export type RecordKind = 'entry' | 'reservation' | 'line in the claim';

export interface Lapse {
  readonly port: Port;
  /** The ADD that gave the address. */
  readonly add: CallRecord;
  readonly record: RecordKind;
}

/** Why an address that was given out may lack a record. */
export class Lapses {
  /** The nodes on which a GC failed, and so may have left a delete in flight. */
  readonly failedGcs = new Set<string>();
  readonly #ports: readonly Port[];
  readonly #forkRole: boolean;

  constructor(ports: readonly Port[], forkRole: boolean) {
    this.#ports = ports;
    this.#forkRole = forkRole;
  }

  excuseFor(lapse: Lapse): Excuse | undefined {
    const { port } = lapse;
    const taken = this.#ports.some(
      (old) => sameSlot(old, port) && old.age < port.age && passesForNewer(old, port),
    );
    return taken && !port.claim ? 'old-add-takes-over' : this.#byOwnCall(lapse);
  }

  #byOwnCall({ port: { calls, pod, openRestores }, add, record }: Lapse): Excuse | undefined {
    const adds = calls.filter(({ verb }) => verb === 'ADD');
    const since = adds.filter(({ ended }) => ended > add.began);
    const twoAdds = since.some((one) => adds.some((other) => overlap(one, other)));
    const { journal } = pod.node.plan;
    // Only a journal puts the calls of several processes in order.
    if (!journal && calls.some((call) => call.verb === 'DEL' && overlap(call, add)))
      return 'add-beside-del-without-journal';
    if (!journal && twoAdds) return 'two-adds-without-journal';

    // The fork's role renews a reservation by deleting it. A journal shows when a repeated ADD need not.
    if (!this.#forkRole || record !== 'reservation') return undefined;
    if (openRestores > 0) return 'fork-renews-in-restore';
    if (since.length < 2) return undefined;
    if (twoAdds) return 'fork-renews-beside-add';
    if (!journal) return 'fork-renews-without-journal';
    return this.failedGcs.has(pod.node.name) ? 'fork-renews-after-gc' : undefined;
  }
}

/** Whether an older sandbox's ADD ran so late, and knew so little, that it had to take itself for the newer. */
function passesForNewer(old: Port, port: Port): boolean {
  const [first] = port.calls;
  if (!old.calls.some(({ verb, ended }) => verb === 'ADD' && ended > first.began)) return false;
  const { node, plan } = old.pod;
  const toldByUid = old.pod !== port.pod && !plan.withoutUid;
  const toldByNotes =
    node === port.pod.node && node.plan.journal && old.calls[0].beganMs + 1 <= first.beganMs;
  return !toldByUid && !toldByNotes;
}
