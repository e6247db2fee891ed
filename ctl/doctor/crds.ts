import type { KubeObject, Resource } from '../../lib/kube/resource.ts';
import { GROUP, IP_POOLS, NODE_SLICE_POOLS, RESERVATIONS } from '../../lib/records/kinds.ts';
import type { Session } from '../session.ts';
import { some } from '../../lib/words.ts';
import { error, type Finding, note, orOk, warning } from './finding.ts';
import { misfits, type Schema, type Shape } from './schemas.ts';

interface Crd extends KubeObject {
  spec: {
    scope: string;
    names: { kind: string };
    versions: {
      name: string;
      served: boolean;
      subresources?: { status?: object };
      schema?: { openAPIV3Schema?: Schema };
    }[];
  };
}

const CRDS: Resource<Crd> = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  plural: 'customresourcedefinitions',
};
export const APPLY_CRDS = 'kubectl apply --server-side --force-conflicts -f manifests/crds';
const VERSION = 'v1alpha1';

const OURS: { resource: Pick<Resource<KubeObject>, 'kind' | 'plural'>; shape: Shape }[] = [
  {
    resource: IP_POOLS,
    shape: {
      spec: { range: 'string', allocations: { '*': { id: 'string', podref: 'string', ifname: 'optional' } } },
    },
  },
  {
    resource: RESERVATIONS,
    shape: { spec: { podref: 'string', containerid: 'optional', ifname: 'optional' } },
  },
  {
    resource: NODE_SLICE_POOLS,
    shape: {
      spec: { range: 'string', sliceSize: 'string' },
      status: { allocations: [{ nodeName: 'string', sliceRange: 'string' }] },
    },
  },
];

const versionIn = (crd: Crd | undefined) =>
  crd?.spec.versions.find(({ name, served }) => name === VERSION && served);

function findingsOn({ resource, shape }: (typeof OURS)[number], crd: Crd | undefined): Finding[] {
  const name = `${resource.plural}.${GROUP}`;
  const [report, harm] =
    resource === NODE_SLICE_POOLS ? [warning, 'node slices do not work'] : [error, 'no pod gets an address'];
  if (!crd) return [report(`${name} is missing, so ${harm}`, APPLY_CRDS)];
  if (crd.metadata.deletionTimestamp) {
    return [
      error(
        `${name} is being deleted, with its objects`,
        `Once it is gone: ${APPLY_CRDS}; then run "check --fix"`,
      ),
    ];
  }
  const { scope, names } = crd.spec;
  if (scope !== 'Namespaced' || names.kind !== resource.kind) {
    const fault = `is for a ${scope} ${names.kind}, not a Namespaced ${resource.kind}`;
    return [report(`The CRD ${name} ${fault}, so ${harm}`, `kubectl delete crd ${name}; then ${APPLY_CRDS}`)];
  }
  const version = versionIn(crd);
  if (!version) return [report(`The CRD ${name} does not serve ${VERSION}, so ${harm}`, APPLY_CRDS)];
  const faults = misfits(version.schema?.openAPIV3Schema ?? {}, shape);
  return faults.length > 0
    ? [report(`The CRD ${name} has the wrong schema: it ${some(faults)}`, APPLY_CRDS)]
    : [];
}

export async function checkCrds({ api }: Session): Promise<Finding[]> {
  const crds = await Promise.all(
    OURS.map(({ resource }) => api.get(CRDS, undefined, `${resource.plural}.${GROUP}`)),
  );
  const findings = OURS.flatMap((ours, index) => findingsOn(ours, crds[index]));
  const pools = versionIn(crds[0]);
  const entry =
    pools?.schema?.openAPIV3Schema?.properties?.spec?.properties?.allocations?.additionalProperties;
  if (typeof entry === 'object' && entry.properties && !entry.properties.ifname) {
    findings.push(
      warning("The CRDs are older than upstream's v0.8, and drop each address's interface", APPLY_CRDS),
    );
  } else if (pools && !pools.subresources?.status) {
    findings.push(note("The CRDs are upstream's. They work, but pools have no status", APPLY_CRDS));
  }
  return orOk(findings, 'All three are installed');
}
