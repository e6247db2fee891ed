import { type Address, formatAddress } from '../address/address.ts';
import type { Metadata } from '../kube/resource.ts';
import type { Holder, PoolRef } from '../records/pool.ts';
import type { Context } from './addition.ts';
import { livenessOf } from './liveness.ts';
import type { LiveSandbox } from './note-summary.ts';

/**
 * The addresses that this node's journal shows with another live sandbox. Their records may be lost, so an ADD passes
 * them over unless the sandbox's pod turns out to be gone.
 */
export class LocalHolders {
  readonly #context: Context;
  readonly #own: Holder;
  readonly #unverified = new Map<string, { sandbox: LiveSandbox; address: Address }>();
  /** Whether each sandbox that was asked about still has its address. */
  readonly #verified = new Map<string, boolean>();

  constructor(context: Context, own: Holder) {
    this.#context = context;
    this.#own = own;
  }

  /** An answer that rests on the journal alone sets `needsVerifying`. */
  holderOf(pool: PoolRef, address: Address): Holder | undefined {
    const { notes, kubeconfig } = this.#context;
    const sandbox = notes.liveSandboxAt(kubeconfig, pool, address);
    const holder = sandbox?.recipient?.holder;
    if (!sandbox || !holder) return undefined;
    if (holder.podref === this.#own.podref && holder.ifname === this.#own.ifname) return undefined;
    const key = `${sandbox.call} ${formatAddress(address)}`;
    if (!this.#verified.has(key)) this.#unverified.set(key, { sandbox, address });
    return this.#verified.get(key) === false ? undefined : holder;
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
