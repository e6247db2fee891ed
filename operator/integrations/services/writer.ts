import { isDeepStrictEqual } from 'node:util';
import {
  ENDPOINT_SLICES,
  type EndpointSlice,
  SLICE_LABELS,
  SLICE_MANAGER,
} from '../../../lib/records/endpoint-slice.ts';
import { digestOf } from '../../../lib/records/names.ts';
import type { Service } from '../../../lib/records/service.ts';
import type { OperatorContext } from '../../runtime/context.ts';
import type { Answer } from '../common/endpoints/index.ts';
import { groupsOf, labelsOf } from './content.ts';
import type { OwnSlices } from './own-slices.ts';
import { type Content, hasContent, placeEndpoints } from './plan.ts';

const VERBS = ['create', 'update', 'delete'] as const;

/** `blockOwnerDeletion` is left out, since it would need a permission on every Service. */
const ownersOf = ({ metadata: { name, uid = '' } }: Service) => [
  { apiVersion: 'v1', kind: 'Service', name, uid, controller: true },
];

/** The same each time, so that a create which is made again, also by another leader, makes no second slice. */
function* namesFor({ metadata: { name, uid = '' } }: Service): Generator<string, never> {
  for (let index = 0; ; index++) yield `${name}-${digestOf(`${uid} ${index}`).slice(0, 6)}`;
}

/** Makes a Service's slices list its endpoints. Each write is conditional, and one that loses leaves it to the next look. */
export class SliceWriter {
  readonly #api;
  readonly #slices: OwnSlices;
  readonly #writes;

  constructor({ api, metrics }: OperatorContext, slices: OwnSlices) {
    this.#api = api;
    this.#slices = slices;
    this.#writes = metrics.counter(
      'whereabouts_endpointslice_writes_total',
      'Requests that write a slice.',
      'verb',
    );
    for (const verb of VERBS) this.#writes.inc({ verb }, 0);
  }

  /** Without an answer, or with a problem, the slices go: an address that nobody checks may pass to another pod. */
  async write(key: string, answer: Answer | undefined): Promise<void> {
    const living = this.#slices.of(key).filter(({ metadata }) => !metadata.deletionTimestamp);
    const kept = answer && !answer.problem ? await this.#fill(key, answer, living) : [];
    // Last, so that an endpoint which moves is not missing meanwhile.
    for (const { metadata } of living.filter((each) => !kept.includes(each))) {
      this.#note(key, 'delete', metadata.name);
      await this.#api.delete(ENDPOINT_SLICES, metadata);
    }
  }

  /** Gives the slices that it has used. */
  async #fill(key: string, { service, endpoints }: Answer, slices: readonly EndpointSlice[]) {
    // Those of an earlier Service of this name are the garbage collector's at any moment.
    const isOwned = ({ metadata }: EndpointSlice) =>
      metadata.ownerReferences?.some(({ uid }) => uid === service.metadata.uid);
    const placements = placeEndpoints(groupsOf(service, endpoints), slices.filter(isOwned));
    const taken = new Set(this.#slices.of(key).map(({ metadata }) => metadata.name));
    for (const { old, content } of placements)
      await (old ? this.#update(key, service, old, content) : this.#create(key, service, content, taken));
    return placements.map(({ old }) => old);
  }

  async #update(key: string, service: Service, old: EndpointSlice, content: Content): Promise<void> {
    const metadata = { ...old.metadata, labels: labelsOf(service) };
    if (hasContent(old, content) && isDeepStrictEqual(metadata, old.metadata)) return;
    this.#note(key, 'update', metadata.name);
    const written = await this.#api.update(ENDPOINT_SLICES, { metadata, ...content });
    // The server or a webhook has undone the difference. To wait for the watch would repeat the write for ever.
    if (written.kind === 'stored' && written.object.metadata.resourceVersion === metadata.resourceVersion)
      this.#slices.expectNothing(key);
  }

  async #create(key: string, service: Service, content: Content, taken: Set<string>): Promise<void> {
    const { namespace, deletionTimestamp } = service.metadata;
    // The garbage collector is deleting its slices.
    if (deletionTimestamp) return;
    for (const name of namesFor(service).filter((each) => !taken.has(each))) {
      taken.add(name);
      this.#note(key, 'create', name);
      const metadata = { namespace, name, labels: labelsOf(service), ownerReferences: ownersOf(service) };
      if ((await this.#api.create(ENDPOINT_SLICES, { metadata, ...content })).kind === 'stored') return;
      const found = await this.#api.getMetadata(ENDPOINT_SLICES, namespace, name);
      // The watch will bring one of ours. Another controller's keeps its name.
      if (!found || found.metadata.labels?.[SLICE_LABELS.managedBy] === SLICE_MANAGER) return;
    }
  }

  #note(key: string, verb: (typeof VERBS)[number], name: string): void {
    this.#writes.inc({ verb });
    this.#slices.expect(key, name);
  }
}
