// What a cluster holds when it comes from a Go implementation, or from an earlier release of ours.
//
//   await using own = await startControlPlane({ crds: goCrds('upstream') });   // or cluster.apply(goCrds(...))
//   await storeFixture(ns, 'upstream');
import { join } from 'node:path';
import { readManifests, RESERVATIONS, type Json } from './client.ts';
import type { Namespace } from './cluster.ts';
import { CRDS, ROOT } from './paths.ts';

export type GoRelease = 'upstream-v0.7' | 'upstream' | 'fork';
type Schemas = { pool: Json; entry: Json; reservation: Json; slices: Json };

function dropForkFields({ pool, reservation, slices }: Schemas) {
  delete pool.status;
  delete pool.spec.properties.enable_l3;
  delete reservation.status;
  delete reservation.spec.properties.poduid;
  const { allocations } = slices.status.properties;
  slices.status = { type: 'object', required: ['allocations'], properties: { allocations } };
}

function requirePodref({ entry, reservation }: Schemas) {
  entry.required = ['id', 'podref'];
  reservation.spec.required = ['podref'];
}

const NARROW: Record<GoRelease, (schemas: Schemas) => void> = {
  'upstream-v0.7'(schemas) {
    dropForkFields(schemas);
    delete schemas.entry.properties.ifname;
    delete schemas.reservation.spec.properties.ifname;
    schemas.reservation.spec.required = ['containerid'];
  },
  upstream(schemas) {
    dropForkFields(schemas);
    requirePodref(schemas);
  },
  fork(schemas) {
    requirePodref(schemas);
    const { pool, reservation, slices } = schemas;
    const { range, sliceSize } = slices.spec.properties;
    for (const field of [pool.spec.properties.range, reservation.spec.properties.podref, range, sliceSize]) {
      field.minLength = 1;
    }
    sliceSize.pattern = '^/?[0-9]+$';
  },
};

/** Our CRDs, narrowed until they prune and require what that release's do. */
export function goCrds(release: GoRelease): Json[] {
  const crds = readManifests(CRDS);
  const fieldsOf = (kind: string) =>
    crds.find(({ spec }) => spec.names.kind === kind).spec.versions[0].schema.openAPIV3Schema.properties;
  const pool = fieldsOf('IPPool');
  NARROW[release]({
    pool,
    entry: pool.spec.properties.allocations.additionalProperties,
    reservation: fieldsOf('OverlappingRangeIPReservation'),
    slices: fieldsOf('NodeSlicePool'),
  });
  if (release === 'fork') return crds;
  for (const { spec } of crds) {
    delete spec.names.shortNames;
    delete spec.versions[0].subresources;
    delete spec.versions[0].additionalPrinterColumns;
  }
  return crds.filter(({ spec }) => release === 'upstream' || spec.names.kind !== 'NodeSlicePool');
}

const apiGroups = ['whereabouts.cni.cncf.io'];

/** What the fork's plugin may do, for `createServiceAccount`: it cannot list or update reservations. */
export const FORK_PLUGIN_RBAC = {
  rules: [
    { apiGroups, resources: ['ippools'], verbs: ['get', 'list', 'create', 'patch'] },
    { apiGroups, resources: [RESERVATIONS], verbs: ['get', 'create', 'delete'] },
    { apiGroups, resources: ['nodeslicepools'], verbs: ['get'] },
    { apiGroups: ['coordination.k8s.io'], resources: ['leases'], verbs: ['get', 'create', 'update'] },
  ],
  clusterRules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }],
};

/** The objects of test/fixtures/stored/<name>.yaml, with their pods moved to `podNamespace`. */
export function readFixture(name: GoRelease | 'v0.1', podNamespace: string): Json[] {
  const objects = readManifests(join(ROOT, 'test/fixtures/stored', `${name}.yaml`));
  return JSON.parse(JSON.stringify(objects).replaceAll('"default/', `"${podNamespace}/`));
}

/** Creates a fixture's objects in `ns`, where its pods then belong too. The pods are the test's to create. */
export const storeFixture = (ns: Namespace, name: GoRelease | 'v0.1') =>
  storeObjects(ns, readFixture(name, ns.name));

/** Creates objects with their status. */
export async function storeObjects(ns: Namespace, objects: Json[]) {
  const store = async (object: Json) => {
    const { kind, metadata, status } = object;
    const stored = await ns.create(kind, object);
    if (!status || stored.status) return;
    // A CRD with the subresource ignores the status of a create. One with no status at all answers 404.
    await ns
      .patch(kind, `${metadata.name}/status`, { status })
      .catch((error) => error.status === 404 || Promise.reject(error));
  };
  await Promise.all(objects.map(store));
}
