import { formatAddress } from '../../lib/address/address.ts';
import { type Restoration, restoreAttachment } from '../../lib/ipam/restore.ts';
import type { Node } from './node.ts';
import type { Stage } from './runtime.ts';
import { type Port, describePort, turnOf } from './sandbox.ts';

/** A node's installer, which brings back the records of the sandboxes that the journal shows as live. */
export class Restorer {
  readonly #stage: Stage;
  readonly #node: Node;
  /** What the last attempt that ended said of each sandbox. */
  readonly reports = new Map<Port, readonly Restoration[]>();

  constructor(stage: Stage, node: Node) {
    this.#stage = stage;
    this.#node = node;
  }

  /** Whether it stored anything. */
  async pass(name: string): Promise<boolean> {
    const restores = this.#node.liveSandboxes().map(({ subject, recipient }) => {
      const port = this.#stage.ledger.portOf(subject.containerId, subject.ifName)!;
      return this.#restore(port, name, recipient?.pod?.uid);
    });
    return (await Promise.all(restores)).includes(true);
  }

  async #restore(port: Port, name: string, journalledUid?: string): Promise<boolean> {
    const { scheduler, ledger, count } = this.#stage;
    const { containerId, ifName } = port.attachment;
    let [began, wasGone] = [Infinity, false];
    const outcome = await this.#node.runBesideCalls({
      name: `${name}.${containerId}.${ifName}`,
      turn: turnOf(port),
      work: (context) => {
        scheduler.log(this.#node.name, `restore of ${describePort(port)} begins`);
        [began, wasGone] = [ledger.tick(), !port.pod.runs];
        port.openRestores++;
        port.isBeingRestored = true;
        return restoreAttachment(context, port.attachment);
      },
    });
    port.isBeingRestored = false;
    if (!outcome.ok) {
      scheduler.log(this.#node.name, `restore of ${describePort(port)} fails: ${outcome.why}`);
      return false;
    }
    port.openRestores--;
    this.reports.set(port, outcome.value);
    for (const {
      address,
      outcome: { kind },
    } of outcome.value) {
      scheduler.log(this.#node.name, `restore of ${describePort(port)}: ${formatAddress(address)} ${kind}`);
      count(`restore ${kind}`);
    }
    const restored = outcome.value.some(({ outcome: { kind } }) => kind === 'restored');
    const podWasGone = wasGone && port.attachment.pod && !port.pod.runs && ledger.lostAt < began;
    const message = `${describePort(port)} was restored after its end`;
    if (restored && hadEnded(port, began)) scheduler.fail('restore', message);
    // Without the runtime's UID, an ADD that reads the pod's successor takes that for its own pod.
    const mistaken =
      port.pod.plan.withoutUid && journalledUid !== undefined && journalledUid !== port.pod.uid;
    if (restored && podWasGone)
      scheduler.fail('restore', message, mistaken ? 'restored-without-uid' : undefined);
    return restored;
  }
}

/** Whether a DEL or a reboot had come before that moment, and no ADD since. */
function hadEnded({ calls, rebootedAt = 0 }: Port, moment: number): boolean {
  const ends = [rebootedAt, ...calls.filter(({ verb }) => verb === 'DEL').map(({ began }) => began)];
  const lastAdd = Math.max(...calls.filter(({ verb }) => verb === 'ADD').map(({ ended }) => ended));
  return ends.some((end) => lastAdd < end && end < moment);
}
