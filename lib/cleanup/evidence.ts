import { readPod } from '../ipam/pods.ts';
import type { Api } from '../kube/api.ts';
import type { KubeObject, Resource } from '../kube/resource.ts';
import { IPAM_CLAIMS } from '../records/claim.ts';
import { holdOf } from '../records/hold.ts';
import { IP_POOLS } from '../records/kinds.ts';
import { PODS } from '../records/pod.ts';
import type { Holder } from '../records/pool.ts';
import { STATEFUL_SETS } from '../records/stateful-set.ts';
import { claimFacts, keyOf, type Named, type PodFacts, podFacts, setFacts } from './facts.ts';
import { isPod, type Witness } from './sightings.ts';
import { ifReadable, listTable, type Owners, type StoredPool, storedPool } from './snapshot.ts';
import { placeInSet, readableOwner } from './verdict.ts';

/** Uncached reads. Each begins after it was asked for, so it is newer than whatever its caller has read. */
export class Evidence {
  readonly #api: Api;
  readonly #pods: (namespace: string) => Promise<Map<string, PodFacts>>;
  readonly pools: (namespace: string) => Promise<Map<string, StoredPool>>;

  constructor(api: Api) {
    this.#api = api;
    this.#pods = shared((namespace) => listTable(api, PODS, podFacts, namespace));
    this.pools = shared((namespace) => listTable(api, IP_POOLS, storedPool, namespace));
  }

  async pod(name: Named): Promise<PodFacts | undefined> {
    const pod = await readPod(this.#api, name);
    return pod && podFacts(pod);
  }

  /** The same object as it is now. */
  async again(witness: Witness): Promise<Witness | undefined> {
    const now = isPod(witness)
      ? await this.pod(witness)
      : (await this.#one(IPAM_CLAIMS, witness, claimFacts))?.get(keyOf(witness));
    return now?.uid === witness.uid ? now : undefined;
  }

  /** All that a verdict on this record looks at. */
  async owners(holder: Holder & { readonly sticky?: boolean }): Promise<Owners> {
    const owner = readableOwner(holder);
    if (owner?.kind === 'ipamclaim') {
      // The claim first: a pod that got the address existed before the claim went, so the list has it.
      const claims = await this.#one(IPAM_CLAIMS, owner, claimFacts);
      return { claims, pods: await this.#pods(owner.namespace) };
    }
    if (owner?.kind !== 'pod') return { pods: new Map() };
    const pod = await this.pod(owner);
    const pods = new Map(pod && [[keyOf(owner), pod]]);
    if (!holder.sticky && holdOf(holder.id)?.kind !== 'sticky') return { pods };
    const place = placeInSet(owner);
    return { pods, statefulSets: place ? await this.#one(STATEFUL_SETS, place.set, setFacts) : new Map() };
  }

  #one<T extends KubeObject, Kept>(resource: Resource<T>, name: Named, trim: (object: T) => Kept) {
    const read = this.#api.get(resource, name.namespace, name.name);
    return ifReadable(read.then((object) => new Map(object && [[keyOf(name), trim(object)]])));
  }
}

/** Callers share a read that has not begun yet, and never join one that has. */
function shared<T>(read: (key: string) => Promise<T>): (key: string) => Promise<T> {
  const running = new Map<string, Promise<unknown>>();
  const waiting = new Map<string, Promise<T>>();
  return (key) => {
    const joined = waiting.get(key);
    if (joined) return joined;
    const next = Promise.allSettled([running.get(key)]).then(() => {
      waiting.delete(key);
      return read(key);
    });
    waiting.set(key, next);
    running.set(key, next);
    return next;
  };
}
