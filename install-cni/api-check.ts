import type { V1SelfSubjectAccessReview } from '@kubernetes/client-node';
import { isForbidden } from '../lib/kube/api-error.ts';
import type { Api } from '../lib/kube/api.ts';
import type { BuiltIn, Resource } from '../lib/kube/resource.ts';
import type { Connection } from '../lib/plugin/connections.ts';
import { GROUP, IP_POOLS, RESERVATIONS } from '../lib/records/kinds.ts';

const LIMIT_MS = 8000;
/** No record has this name. A 404 that names it proves the route, the CA, the token, `get` and the CRD. */
const ABSENT = 'readiness-probe';

/** The writes that every role for the plugin grants: ours, upstream's and the fork's. */
const WRITES = [
  ['create', IP_POOLS],
  ['patch', IP_POOLS],
  ['create', RESERVATIONS],
  ['delete', RESERVATIONS],
] as const;

const REVIEWS: Resource<BuiltIn<V1SelfSubjectAccessReview>> = {
  apiVersion: 'authorization.k8s.io/v1',
  kind: 'SelfSubjectAccessReview',
  plural: 'selfsubjectaccessreviews',
};

/** Whether calls can use the API server. While all is well, a check costs one small read on an open connection. */
export class ApiCheck {
  readonly #connect: () => Promise<Connection>;
  /** The credentials that last passed the whole check. */
  #passed: string | undefined;

  constructor(connect: () => Promise<Connection>) {
    this.#connect = connect;
  }

  /** Makes the next check a whole one. */
  reset(): void {
    this.#passed = undefined;
  }

  /** Rejects with what a call would meet. */
  async run(): Promise<void> {
    const passed = this.#passed;
    this.reset();
    const { store, access } = await this.#connect();
    const credentials = JSON.stringify(await access());
    const api = store.api.within({ deadlineMs: Date.now() + LIMIT_MS, attempts: 2 });
    await api.getMetadata(IP_POOLS, store.namespace, ABSENT);
    if (credentials !== passed) {
      await api.getMetadata(RESERVATIONS, store.namespace, ABSENT);
      await requireWrites(api, store.namespace);
    }
    this.#passed = credentials;
  }
}

async function requireWrites(api: Api, namespace: string): Promise<void> {
  for (const [verb, { plural }] of WRITES) {
    const spec = { resourceAttributes: { group: GROUP, resource: plural, namespace, verb } };
    const reply = await api.create(REVIEWS, { metadata: { name: '' }, spec }).catch((error: unknown) => {
      // A cluster that forbids the question has not answered it.
      if (!isForbidden(error)) throw error;
    });
    if (reply?.kind === 'stored' && !reply.object.status?.allowed) {
      throw new Error(
        `this account may not ${verb} ${plural} in namespace ${namespace}; grant it that permission (RBAC)`,
      );
    }
  }
}
