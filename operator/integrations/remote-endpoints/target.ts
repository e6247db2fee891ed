import { isDeepStrictEqual } from 'node:util';
import { inParallel } from '../../../lib/concurrency.ts';
import { isApiError } from '../../../lib/kube/api-error.ts';
import type { Api } from '../../../lib/kube/api.ts';
import {
  REMOTE_ENDPOINTS,
  REMOTE_LABELS,
  type RemoteEndpoint,
} from '../../../lib/records/remote-endpoint.ts';
import { Refusal } from '../common/refusal.ts';
import { serviceOf } from './objects.ts';

const WRITES_AT_ONCE = 8;
/** Few, so that an outage is told soon. */
const ATTEMPTS = 2;
const REQUEST_LIMIT_MS = 60_000;
const MOST_CONFLICTS = 3;

export const VERBS = ['create', 'patch', 'delete'] as const;

export interface TargetOptions {
  readonly api: Api;
  readonly namespace: string;
  /** For messages: `namespace edge of the cluster in Secret a/b`. */
  readonly title: string;
  readonly cluster: string;
  readonly onWrite: (verb: (typeof VERBS)[number]) => void;
}

/** `waiting`: an object is being deleted or keeps changing, so another look must follow. */
export type Progress = 'done' | 'waiting';

type Objects = Map<string, RemoteEndpoint>;

/** The namespace that we publish in, and this cluster's objects there as last listed or written. */
export class Target {
  readonly title: string;
  readonly #options: TargetOptions;
  /** By Service, then by name. */
  #published = new Map<string, Objects>();

  constructor(options: TargetOptions) {
    this.title = options.title;
    this.#options = options;
  }

  get size(): number {
    return this.#published.values().reduce((sum, { size }) => sum + size, 0);
  }

  get #api(): Api {
    const { api } = this.#options;
    return api.within({ attempts: ATTEMPTS, deadlineMs: api.clock.now() + REQUEST_LIMIT_MS });
  }

  /** Finds what others have changed, and what a write without a reply did. Gives the Services that have objects. */
  async list(): Promise<string[]> {
    const { namespace, cluster } = this.#options;
    const published = new Map<string, Objects>();
    const labelSelector = `${REMOTE_LABELS.cluster}=${cluster}`;
    for await (const { items } of this.#api.pages(REMOTE_ENDPOINTS, namespace, { labelSelector }))
      for (const object of items.filter((each) => this.#isOurs(each) && !each.metadata.deletionTimestamp)) {
        const objects = published.get(serviceOf(object)) ?? new Map<string, RemoteEndpoint>();
        published.set(serviceOf(object), objects.set(object.metadata.name, trimmed(object)));
      }
    this.#published = published;
    return [...published.keys()];
  }

  /** Rejects if the server does not answer even a read. */
  async probe(): Promise<void> {
    await this.#api.pages(REMOTE_ENDPOINTS, this.#options.namespace, { limit: 1, metadataOnly: true }).next();
  }

  /** Deletions come first: they end traffic to an address that may be another's soon, and make room in a quota. */
  async publish(service: string, wanted: ReadonlyMap<string, RemoteEndpoint>): Promise<Progress> {
    const known = this.#published.get(service) ?? new Map<string, RemoteEndpoint>();
    this.#published.set(service, known);
    const names = [...known.keys().filter((name) => !wanted.has(name)), ...wanted.keys()];
    let isHopeless = false;
    const settle = (name: string) =>
      this.#settle(name, known, wanted.get(name)).catch((error: unknown) => {
        // Each of the others would wait as long, for the same answer.
        isHopeless ||= isApiError(error, 'unavailable', 'refused', 'no-such-kind');
        throw error;
      });
    const outcomes = await inParallel(names, WRITES_AT_ONCE, async (name) =>
      isHopeless ? 'waiting' : settle(name),
    );
    if (known.size === 0) this.#published.delete(service);
    return outcomes.includes('waiting') ? 'waiting' : 'done';
  }

  /** The gateway writes the status and finalizers, so a conflict is usual, and calls only for a fresh read. */
  async #settle(name: string, known: Objects, wanted: RemoteEndpoint | undefined): Promise<Progress> {
    for (let conflicts = 0; conflicts < MOST_CONFLICTS; conflicts++) {
      if ((await this.#write(name, known, wanted)) === 'done') return 'done';
      const found = await this.#api.get(REMOTE_ENDPOINTS, this.#options.namespace, name);
      known.delete(name);
      if (found?.metadata.deletionTimestamp) return wanted ? 'waiting' : 'done';
      if (found && this.#isOurs(found)) known.set(name, trimmed(found));
      else if (found && wanted)
        throw new Refusal(
          'WriteRefused',
          `RemoteEndpoint ${name} in ${this.title} is another cluster's: delete it`,
        );
    }
    return 'waiting';
  }

  async #write(
    name: string,
    known: Objects,
    wanted: RemoteEndpoint | undefined,
  ): Promise<'done' | 'conflict'> {
    const { namespace, onWrite } = this.#options;
    const old = known.get(name);
    if (!wanted) {
      if (!old) return 'done';
      onWrite('delete');
      if ((await this.#api.delete(REMOTE_ENDPOINTS, old.metadata)) === 'conflict') return 'conflict';
      known.delete(name);
      return 'done';
    }
    if (old && isAsWanted(old, wanted)) return 'done';
    onWrite(old ? 'patch' : 'create');
    const written = await (old
      ? this.#api.patch(REMOTE_ENDPOINTS, old.metadata, patchFor(wanted))
      : this.#api.create(REMOTE_ENDPOINTS, { ...wanted, metadata: { ...wanted.metadata, namespace } }));
    if (written.kind === 'conflict') return 'conflict';
    known.set(name, trimmed({ metadata: written.object.metadata, spec: wanted.spec }));
    return 'done';
  }

  #isOurs({ spec }: Partial<RemoteEndpoint>): boolean {
    return spec?.cluster === this.#options.cluster;
  }
}

function trimmed({ metadata, spec }: RemoteEndpoint): RemoteEndpoint {
  const { namespace, name, uid, resourceVersion, labels } = metadata;
  return { metadata: { namespace, name, uid, resourceVersion, labels }, spec };
}

/** Other labels and fields may be the gateway's. */
const isAsWanted = ({ metadata, spec }: RemoteEndpoint, wanted: RemoteEndpoint): boolean =>
  spec.address === wanted.spec.address &&
  isDeepStrictEqual(spec.port, wanted.spec.port) &&
  Object.entries(wanted.metadata.labels ?? {}).every(([key, value]) => metadata.labels?.[key] === value);

/** A patch, since the gateway's CRD may keep the status in the object itself. */
const patchFor = ({ metadata: { labels }, spec }: RemoteEndpoint) => ({
  metadata: { labels },
  spec: { ...spec, port: { name: null, appProtocol: null, ...spec.port } },
});
