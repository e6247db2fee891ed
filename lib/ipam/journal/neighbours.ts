import { type Address, formatAddress } from '../../address/address.ts';
import type { Metadata } from '../../kube/resource.ts';
import type { Owner } from '../../store/owner.ts';
import type { PoolRef } from '../../store/pool.ts';
import { type NodeNeighbours, supersededError } from '../../store/requester.ts';
import type { Context } from '../context.ts';
import type { Identity } from '../requester/identity.ts';
import type { LiveSandbox } from './history.ts';
import { livenessOf } from './liveness.ts';

/**
 * The addresses that this node's journal shows with another live sandbox. Their records may be lost, so an ADD passes
 * them over unless the sandbox's pod turns out to be gone.
 */
export class Neighbours implements NodeNeighbours {
  readonly #context: Context;
  readonly #caller: Identity;
  readonly #unverified = new Map<string, { sandbox: LiveSandbox; address: Address }>();
  /** Whether each sandbox that was asked about still has its address. */
  readonly #verified = new Map<string, boolean>();

  constructor(context: Context, caller: Identity) {
    this.#context = context;
    this.#caller = caller;
  }

  ownerAt(pool: PoolRef, address: Address): Owner | undefined {
    const { journal, kubeconfig } = this.#context;
    for (const sandbox of journal.liveSandboxesAt(kubeconfig, pool, address)) {
      const owner = sandbox.recipient?.owner;
      if (!owner) continue;
      if (this.#isCallers(sandbox, owner)) {
        // A record that is lost, or was restored without its container ID, does not show that the caller comes too late.
        if (owner.kind === 'claim' || !journal.isOlder(this.#caller.attachment, sandbox.subject)) continue;
        // A caller whose pod is gone cannot tell that it is sticky, but its successor could.
        const isSticky = this.#caller.sticky || (this.#caller.unseen && sandbox.policy.sticky);
        if (isSticky) throw supersededError(owner.ref, address);
      }
      const key = `${sandbox.call} ${formatAddress(address)}`;
      if (!this.#verified.has(key)) this.#unverified.set(key, { sandbox, address });
      if (this.#verified.get(key) !== false) return owner;
    }
    return undefined;
  }

  /** A pod may have what its name had before, but not what its successor has. */
  #isCallers({ subject }: LiveSandbox, { ref, ifName }: Owner): boolean {
    const { owner, attachment, replaced } = this.#caller;
    const isSameName = ref === owner.ref && ifName === owner.ifName;
    return isSameName && (!replaced || subject.containerId === attachment.containerId);
  }

  get needsVerifying(): boolean {
    return this.#unverified.size > 0;
  }

  async verify(pool?: Metadata): Promise<void> {
    const checks = [...this.#unverified].map(async ([key, { sandbox, address }]) => {
      const liveness = await livenessOf(this.#context.store.api, sandbox, address, pool);
      this.#verified.set(key, liveness !== 'gone' && liveness !== 'released');
      this.#unverified.delete(key);
    });
    await Promise.all(checks);
  }
}
