import { type Address, formatAddress } from '../../address/address.ts';
import type { Metadata } from '../../kube/resource.ts';
import type { Owner } from '../../store/owner.ts';
import type { PoolRef } from '../../store/pool.ts';
import type { NodeNeighbours } from '../../store/requester.ts';
import type { Context } from '../context.ts';
import type { LiveSandbox } from './history.ts';
import { livenessOf } from './liveness.ts';

/**
 * The addresses that this node's journal shows with another live sandbox. Their records may be lost, so an ADD passes
 * them over unless the sandbox's pod turns out to be gone, or to have a newer sandbox.
 */
export class Neighbours implements NodeNeighbours {
  readonly #context: Context;
  readonly #own: Owner;
  readonly #unverified = new Map<string, { sandbox: LiveSandbox; address: Address }>();
  /** Whether each sandbox that was asked about still has its address. */
  readonly #verified = new Map<string, boolean>();

  constructor(context: Context, own: Owner) {
    this.#context = context;
    this.#own = own;
  }

  ownerAt(pool: PoolRef, address: Address): Owner | undefined {
    const { journal, kubeconfig } = this.#context;
    const sandbox = journal.liveSandboxAt(kubeconfig, pool, address);
    const owner = sandbox?.recipient?.owner;
    if (!sandbox || !owner) return undefined;
    if (owner.ref === this.#own.ref && owner.ifName === this.#own.ifName) return undefined;
    const key = `${sandbox.call} ${formatAddress(address)}`;
    if (!this.#verified.has(key)) this.#unverified.set(key, { sandbox, address });
    return this.#verified.get(key) === false ? undefined : owner;
  }

  get needsVerifying(): boolean {
    return this.#unverified.size > 0;
  }

  async verify(pool?: Metadata): Promise<void> {
    const { store, journal } = this.#context;
    const checks = [...this.#unverified].map(async ([key, { sandbox, address }]) => {
      const liveness = await livenessOf(store.api, sandbox, address, pool);
      const isNewest = () => journal.live().some(({ call }) => call === sandbox.call);
      this.#verified.set(
        key,
        liveness !== 'gone' && liveness !== 'released' && (!journal.isLive(sandbox) || isNewest()),
      );
      this.#unverified.delete(key);
    });
    await Promise.all(checks);
  }
}
