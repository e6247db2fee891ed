import type { Address } from '../address/address.ts';
import type { Metadata } from '../kube/resource.ts';
import type { Holder, PoolRef } from '../records/pool.ts';
import type { Addition } from './addition.ts';
import { livenessOf } from './liveness.ts';
import type { LiveSandbox } from './note-summary.ts';

/**
 * The addresses of one pool that look free, but that this node's journal shows with another live sandbox. Their records
 * may be lost, so an ADD passes them over unless the sandbox's pod turns out to be gone.
 */
export class LocalHolders {
  readonly #addition: Addition;
  readonly #pool: PoolRef;
  readonly #unverified = new Map<bigint, LiveSandbox>();
  /** Undefined for an address that is free after all. */
  readonly #verified = new Map<bigint, Holder | undefined>();

  constructor(addition: Addition, pool: PoolRef) {
    this.#addition = addition;
    this.#pool = pool;
  }

  /** An answer that rests on the journal alone sets `needsVerifying`. */
  holderOf(value: bigint): Holder | undefined {
    if (this.#verified.has(value)) return this.#verified.get(value);
    const { notes, kubeconfig, tenant } = this.#addition;
    const sandbox = notes.liveSandboxAt(kubeconfig, this.#pool, this.#address(value));
    const holder = sandbox?.recipient?.holder;
    if (!sandbox || !holder) return undefined;
    if (holder.podref === tenant.holder.podref && holder.ifname === tenant.holder.ifname) return undefined;
    this.#unverified.set(value, sandbox);
    return holder;
  }

  get needsVerifying(): boolean {
    return this.#unverified.size > 0;
  }

  async verify(pool: Metadata): Promise<void> {
    const { store } = this.#addition;
    const checks = [...this.#unverified].map(async ([value, sandbox]) => {
      const liveness = await livenessOf(store.api, sandbox, this.#address(value), pool);
      const isFree = liveness === 'gone' || liveness === 'released';
      this.#verified.set(value, isFree ? undefined : sandbox.recipient?.holder);
    });
    this.#unverified.clear();
    await Promise.all(checks);
  }

  #address(value: bigint): Address {
    return { family: this.#pool.subnet.family, value };
  }
}
