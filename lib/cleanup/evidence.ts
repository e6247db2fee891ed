import { sharedReads } from '../concurrency.ts';
import { claimFacts, type PodFacts, podFacts, setFacts } from '../inventory/facts.ts';
import { isPod, type Witness } from '../inventory/reported-addresses.ts';
import type { Owners } from '../inventory/snapshot.ts';
import { readPod } from '../ipam/pods.ts';
import type { Api } from '../kube/api.ts';
import type { KubeObject, Resource } from '../kube/resource.ts';
import { ifReadable, listTable } from '../kube/tables.ts';
import { IPAM_CLAIMS } from '../records/claim.ts';
import { keyOf, type Named } from '../records/names.ts';
import { PODS } from '../records/pod.ts';
import { SERVICES } from '../records/service.ts';
import { STATEFUL_SETS } from '../records/stateful-set.ts';
import type { Details } from '../store/allocation.ts';
import { readableRef } from '../store/owner-ref.ts';
import type { Owner } from '../store/owner.ts';
import { placeInSet } from './verdict.ts';

/** Uncached reads. Each begins after it was asked for, so it is newer than whatever its caller has read. */
export class Evidence {
  readonly #api: Api;
  readonly #pods: (namespace: string) => Promise<Map<string, PodFacts>>;

  constructor(api: Api) {
    this.#api = api;
    this.#pods = sharedReads((namespace) => listTable(api, PODS, podFacts, namespace));
  }

  async pod(name: Named): Promise<PodFacts | undefined> {
    const pod = await readPod(this.#api, name);
    return pod && podFacts(pod);
  }

  async isBalancer({ namespace, name }: Named): Promise<boolean> {
    return (await this.#api.get(SERVICES, namespace, name))?.spec?.type === 'LoadBalancer';
  }

  /** The same object as it is now. */
  async again(witness: Witness): Promise<Witness | undefined> {
    const now = isPod(witness)
      ? await this.pod(witness)
      : (await this.#one(IPAM_CLAIMS, witness, claimFacts))?.get(keyOf(witness));
    return now?.uid === witness.uid ? now : undefined;
  }

  /** All that a verdict on this owner looks at. */
  async owners({ owner, details }: { owner: Owner; details?: Details }): Promise<Owners> {
    if (owner.kind === 'claim') {
      // The claim first: a pod that got the address existed before the claim went, so the list has it.
      const claims = await this.#one(IPAM_CLAIMS, owner.claim, claimFacts);
      return { claims, pods: await this.#pods(owner.claim.namespace) };
    }
    const named = readableRef(owner.ref);
    if (named?.kind !== 'pod') return { pods: new Map() };
    const pod = await this.pod(named);
    const pods = new Map(pod && [[owner.ref, pod]]);
    if (!details?.sticky && owner.kind !== 'stateful-pod') return { pods };
    const place = placeInSet(named);
    return { pods, statefulSets: place ? await this.#one(STATEFUL_SETS, place.set, setFacts) : new Map() };
  }

  #one<T extends KubeObject, Kept>(resource: Resource<T>, name: Named, trim: (object: T) => Kept) {
    const read = this.#api.get(resource, name.namespace, name.name);
    return ifReadable(read.then((object) => new Map(object && [[keyOf(name), trim(object)]])));
  }
}
