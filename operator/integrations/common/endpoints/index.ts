import { isDeepStrictEqual } from 'node:util';
import { withAddressPools } from '../../../../lib/inventory/networks.ts';
import { NODES, PODS } from '../../../../lib/records/pod.ts';
import type { Service } from '../../../../lib/records/service.ts';
import { type Caches, readPoolsIn } from '../../../caches.ts';
import type { OperatorContext } from '../../../runtime/context.ts';
import { type CachesOf, cacheSpec, type Change } from '../../../runtime/watch-cache.ts';
import { Refusal } from '../refusal.ts';
import { SERVICE_CACHE } from '../services.ts';
import { ByNamespace } from './by-namespace.ts';
import { Dependencies } from './dependencies.ts';
import { gather, type Gathered, type Withheld } from './gather.ts';
import { ownershipOf } from './ownership.ts';
import { type AttachedPod, attachedPod } from './pods.ts';
import { noting, Reading, Records } from './records.ts';
import { faultOf, type Selection, selectionOf, selects, unknownNetwork } from './selection.ts';

/** A pod's status and its records come by different watches, so they disagree for a moment. */
const GRACE_MS = 5000;
const ZONE_LABEL = 'topology.kubernetes.io/zone';

/** For a controller's `caches`. */
export const ENDPOINT_CACHES = ['pools', 'reservations', 'definitions', 'addressPools'] as const;

/** For its `moreCaches`. */
export const MORE_ENDPOINT_CACHES = {
  services: SERVICE_CACHE,
  attachedPods: cacheSpec(PODS, attachedPod, { label: 'attached-pods' }),
  zones: cacheSpec(NODES, ({ metadata }) => metadata.labels?.[ZONE_LABEL] || undefined, {
    label: 'node-zones',
    metadataOnly: true,
  }),
};

export type EndpointCaches = Caches<(typeof ENDPOINT_CACHES)[number]> & CachesOf<typeof MORE_ENDPOINT_CACHES>;

/** With a `problem`, both lists are empty. */
export interface Answer extends Gathered {
  /** The version that the answer is for. */
  readonly service: Service;
  readonly problem?: Refusal;
}

/** The endpoints of the Services that name a secondary network. Keys are `namespace/name`. */
export class ServiceEndpoints {
  readonly #context: OperatorContext;
  readonly #caches: EndpointCaches;
  readonly #onChange: (key: string) => void;
  readonly #pods = new ByNamespace<AttachedPod>();
  readonly #selections = new ByNamespace<Selection | Refusal>();
  readonly #dependencies = new Dependencies();
  readonly #records: Records;
  /** By Service, since when each address has been withheld. */
  readonly #withheldSince = new Map<string, Map<string, number>>();

  /**
   * `onChange` hears of each change to a cached Service, first of all that exist, and of each Service whose last answer
   * may no longer hold. `label` is the controller's name.
   */
  constructor(
    context: OperatorContext,
    label: string,
    caches: EndpointCaches,
    onChange: (key: string) => void,
  ) {
    this.#context = context;
    this.#caches = caches;
    this.#onChange = onChange;
    const changed = (input: string): void => {
      for (const key of this.#dependencies.dependentsOf(input)) onChange(key);
    };
    this.#records = new Records(context, label, caches, this.#dependencies, changed);
    caches.definitions.onChange(({ key }) => changed(`definition ${key}`));
    caches.zones.onChange(({ key, old, now }) => {
      if (old !== now) changed(`node ${key}`);
    });
    caches.addressPools.onChange(({ key, old, now }) => {
      if (old?.pool.generation !== now?.pool.generation) changed(`addresspool ${key}`);
    });
    caches.attachedPods.onChange((change) => this.#podChanged(change));
    caches.services.onChange((change) => this.#serviceChanged(change));
  }

  /**
   * Undefined for a Service that is gone or names no network. Rejects when the answer cannot be known, as for want of
   * a permission: what was published must then stay.
   */
  async of(key: string): Promise<Answer | undefined> {
    for (;;) {
      const reading = new Reading();
      const answer = this.#answer(key, reading);
      // Also for an answer that is not complete, so that the pools which it waits for are kept.
      this.#dependencies.set(key, reading.inputs);
      if (reading.unread.size > 0) await this.#records.read(reading);
      else return answer && { ...answer, withheld: this.#pastGrace(key, answer.withheld) };
    }
  }

  #answer(key: string, reading: Reading): Answer | undefined {
    const caches = this.#caches;
    const needed = [...ENDPOINT_CACHES, 'services', 'attachedPods'] as const;
    const unreadable = needed.find((name) => caches[name].state === 'forbidden');
    if (unreadable) throw new Error(`cannot tell the endpoints: the operator may not list ${unreadable}`);
    const [service, selection] = [caches.services.get(key), this.#selections.beside(key).get(key)];
    if (!service || !selection) return undefined;
    const refuse = (problem: Refusal): Answer => ({ service, problem, endpoints: [], withheld: [] });
    if (selection instanceof Refusal) return refuse(selection);

    const { network } = selection;
    const note = (kind: string) => (name: string) => reading.inputs.add(`${kind} ${name}`);
    const addressPools = noting(readPoolsIn(caches.addressPools), note('addresspool'));
    const definition = withAddressPools(noting(caches.definitions, note('definition')), addressPools).get(
      network,
    );
    if (!definition) return refuse(unknownNetwork(network));
    const fault = faultOf(network, definition);
    if (fault) return refuse(fault);

    const pods = [
      ...this.#pods
        .beside(key)
        .values()
        .filter((pod) => selects(selection, pod)),
    ];
    const zones = noting(caches.zones, note('node'));
    const gathered = gather(service, network, pods, {
      zoneOf: (node) => zones.get(node),
      ownershipOf: (report) =>
        ownershipOf(report, definition.networks, (place) => this.#records.allocationsAt(place, reading)),
    });
    return { service, ...gathered };
  }

  #pastGrace(key: string, withheld: readonly Withheld[]): Withheld[] {
    const nowMs = this.#context.api.clock.now();
    const idOf = ({ pod, address }: Withheld): string => `${pod} ${address}`;
    const old = this.#withheldSince.get(key);
    const since = new Map(withheld.map(idOf).map((id) => [id, old?.get(id) ?? nowMs]));
    if (since.size > 0) this.#withheldSince.set(key, since);
    else this.#withheldSince.delete(key);
    // A timer may fire a moment before the clock says so.
    if (since.keys().some((id) => !old?.has(id)))
      setTimeout(() => this.#onChange(key), GRACE_MS + 100).unref();
    return withheld.filter((each) => nowMs - (since.get(idOf(each)) ?? nowMs) >= GRACE_MS);
  }

  /** After a deletion the cache gives the final state, which may not be the one that was selected. */
  #podChanged({ key, now }: Change<AttachedPod>): void {
    const old = this.#pods.beside(key).get(key);
    this.#pods.set(key, now);
    if (isDeepStrictEqual(old, now)) return;
    for (const [service, selection] of this.#selections.beside(key))
      if (!(selection instanceof Refusal) && [old, now].some((pod) => pod && selects(selection, pod)))
        this.#onChange(service);
  }

  #serviceChanged({ key, now }: Change<Service>): void {
    const selection = now && selectionOf(now);
    this.#selections.set(key, selection);
    if (!selection) {
      this.#dependencies.set(key, new Set());
      this.#withheldSince.delete(key);
    }
    this.#onChange(key);
  }
}
