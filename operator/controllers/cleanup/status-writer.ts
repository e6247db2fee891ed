import type { KubeObject, Metadata, Resource } from '../../../lib/kube/resource.ts';
import type { OperatorContext } from '../../runtime/context.ts';

/** A CRD without a status subresource is tried again after this many sweeps, in case it was upgraded. */
const SWEEPS_TO_RETRY = 10;

/** Writes the status of one kind, where its CRD has one. */
export class StatusWriter {
  readonly #context: OperatorContext;
  readonly #resource: Resource<KubeObject>;
  #retryAtMs = 0;

  constructor(context: OperatorContext, resource: Resource<KubeObject>) {
    this.#context = context;
    this.#resource = resource;
  }

  get possible(): boolean {
    return this.#context.api.clock.now() >= this.#retryAtMs;
  }

  /** Gives the metadata after the write, or undefined. Attempts after the first write over a newer version. */
  async write(from: Metadata, status: object, attempts = 1): Promise<Metadata | undefined> {
    const { api } = this.#context;
    for (let [base, left] = [from, attempts]; left > 0 && this.possible; left--) {
      const written = await api.patch(this.#resource, base, { status }, 'status');
      if (written.kind === 'stored') return written.object.metadata;
      const now = (await api.getMetadata(this.#resource, from.namespace, from.name))?.metadata;
      if (!now || now.uid !== from.uid) break;
      // The server answers for a missing subresource as for a missing object.
      if (now.resourceVersion === base.resourceVersion) this.#lacksStatus();
      base = now;
    }
    return undefined;
  }

  #lacksStatus(): void {
    const { api, flags, log } = this.#context;
    if (this.#retryAtMs === 0) {
      const remedy = "install this release's CRDs to get one";
      log.info(`the CRD of ${this.#resource.plural} has no status subresource: ${remedy}`);
    }
    this.#retryAtMs = api.clock.now() + SWEEPS_TO_RETRY * flags.reconcileIntervalMs;
  }
}
