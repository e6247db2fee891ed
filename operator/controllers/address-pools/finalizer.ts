import type { Api } from '../../../lib/kube/api.ts';
import type { Metadata } from '../../../lib/kube/resource.ts';
import { ADDRESS_POOLS, IN_USE_FINALIZER } from '../../../lib/records/address-pool.ts';
import { hasGivenAny } from '../../../lib/store/objects.ts';
import { setFinalizer } from '../../runtime/finalizers.ts';

/** Time for every node to see the deletion, and for an ADD that did not to store its record. */
const DRAIN_MS = 2000;
const LOOK_AGAIN_MS = 5000;

/** Every pool has the finalizer, since it may give an address at any moment. */
export class Finalizer {
  readonly #api: Api;
  /** By name, when each deleted pool was first found empty. */
  readonly #emptyAtMs = new Map<string, number>();

  constructor(api: Api) {
    this.#api = api;
  }

  /** True if it was missing. */
  add(metadata: Metadata): Promise<boolean> {
    return setFinalizer(this.#api, ADDRESS_POOLS, metadata, IN_USE_FINALIZER, true);
  }

  /** For a pool that looks empty. Gives the time after which to try again, if it is deleted and has to stay. */
  async remove(metadata: Metadata): Promise<number | undefined> {
    const { name, finalizers = [], deletionTimestamp } = metadata;
    if (!deletionTimestamp || !finalizers.includes(IN_USE_FINALIZER)) return undefined;
    const nowMs = this.#api.clock.now();
    const sinceMs = this.#emptyAtMs.get(name) ?? nowMs;
    this.#emptyAtMs.set(name, sinceMs);
    if (nowMs < sinceMs + DRAIN_MS) return sinceMs + DRAIN_MS - nowMs;
    if (await hasGivenAny(this.#api, name)) return LOOK_AGAIN_MS;
    await setFinalizer(this.#api, ADDRESS_POOLS, metadata, IN_USE_FINALIZER, false);
    return undefined;
  }

  delete(name: string): void {
    this.#emptyAtMs.delete(name);
  }
}
