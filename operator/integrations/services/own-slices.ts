import {
  ENDPOINT_SLICES,
  type EndpointSlice,
  SLICE_LABELS,
  SLICE_MANAGER,
} from '../../../lib/records/endpoint-slice.ts';
import { type Cache, cacheSpec, keyOf } from '../../runtime/watch-cache.ts';

/** How long the watch may take to show a write, before the cache is used without it. */
const ECHO_LIMIT_MS = 2000;

/** The label selector is what keeps us from another controller's slices. */
export const SLICE_CACHE = cacheSpec(
  ENDPOINT_SLICES,
  // The API server gives null for an empty list.
  ({ metadata, addressType, ports, endpoints }): EndpointSlice => ({
    metadata: { ...metadata, managedFields: undefined },
    addressType,
    ports,
    endpoints: Array.isArray(endpoints) ? endpoints : [],
  }),
  { labelSelector: `${SLICE_LABELS.managedBy}=${SLICE_MANAGER}` },
);

function serviceOf({ metadata: { namespace, ownerReferences, labels } }: EndpointSlice): string {
  const owner = ownerReferences?.find(({ kind }) => kind === 'Service');
  return keyOf(namespace, owner?.name ?? labels?.[SLICE_LABELS.service] ?? '');
}

/** Our slices by their Service, and whether the watch has shown our own writes yet. */
export class OwnSlices {
  readonly #byService = new Map<string, Map<string, EndpointSlice>>();
  /** By slice, the Service under which it is filed. */
  readonly #services = new Map<string, string>();
  readonly #awaited = new Map<string, { names: Set<string>; untilMs: number }>();

  constructor(cache: Cache<EndpointSlice>, onChange: (service: string) => void) {
    cache.onChange(({ key, old, now }) => {
      const [before, after] = [this.#services.get(key), now && serviceOf(now)];
      if (before) this.#remove(before, key);
      if (now && after) this.#add(after, key, now);
      for (const service of new Set([before, after].filter((each) => each !== undefined))) {
        this.#awaited.get(service)?.names.delete((now ?? old)?.metadata.name ?? '');
        onChange(service);
      }
    });
  }

  /** In the order of their names. */
  of(service: string): EndpointSlice[] {
    const slices = [...(this.#byService.get(service)?.values() ?? [])];
    return slices.sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  }

  /** Call it before the write, since the watch can be faster than the reply. */
  expect(service: string, name: string): void {
    const names = this.#awaited.get(service)?.names ?? new Set<string>();
    this.#awaited.set(service, { names: names.add(name), untilMs: performance.now() + ECHO_LIMIT_MS });
  }

  /** After a write that has failed or changed nothing, which the watch will not show. */
  expectNothing(service: string): void {
    this.#awaited.delete(service);
  }

  /** How much longer to wait for the watch. A plan made before it has shown our writes would repeat them. */
  lagMs(service: string): number {
    const awaited = this.#awaited.get(service);
    const leftMs = awaited?.names.size ? awaited.untilMs - performance.now() : 0;
    if (leftMs <= 0) this.#awaited.delete(service);
    return Math.max(leftMs, 0);
  }

  #add(service: string, key: string, slice: EndpointSlice): void {
    this.#services.set(key, service);
    this.#byService.set(
      service,
      (this.#byService.get(service) ?? new Map<string, EndpointSlice>()).set(key, slice),
    );
  }

  #remove(service: string, key: string): void {
    this.#services.delete(key);
    this.#byService.get(service)?.delete(key);
    if (this.#byService.get(service)?.size === 0) this.#byService.delete(service);
  }
}
