import type { KubeObject, Resource } from '../../lib/kube/resource.ts';
import { GROUP, IP_POOLS, NODE_SLICE_POOLS, RESERVATIONS } from '../../lib/records/kinds.ts';
import type { Session } from '../session.ts';
import { error, type Finding, note, orOk, warning } from './finding.ts';

interface Schema {
  properties?: Record<string, Schema>;
  additionalProperties?: Schema;
}

interface Crd extends KubeObject {
  spec: {
    versions: { name: string; subresources?: { status?: object }; schema?: { openAPIV3Schema?: Schema } }[];
  };
}

const CRDS: Resource<Crd> = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  plural: 'customresourcedefinitions',
};
const APPLY = 'kubectl apply --server-side --force-conflicts -f manifests/crds';

export async function checkCrds({ api }: Session): Promise<Finding[]> {
  const names = [IP_POOLS, RESERVATIONS, NODE_SLICE_POOLS].map(({ plural }) => `${plural}.${GROUP}`);
  const crds = await Promise.all(names.map((name) => api.get(CRDS, undefined, name)));
  const findings = names.flatMap((name, index) => {
    const crd = crds[index];
    if (crd?.metadata.deletionTimestamp) {
      return error(
        `${name} is being deleted, with its objects`,
        `Once it is gone: ${APPLY}; then run "check --fix"`,
      );
    }
    if (crd) return [];
    return name.startsWith(NODE_SLICE_POOLS.plural)
      ? warning(`${name} is missing, so node slices do not work`, APPLY)
      : error(`${name} is missing, so no pod gets an address`, APPLY);
  });
  const pools = crds[0]?.spec.versions.find(({ name }) => name === 'v1alpha1');
  const entry =
    pools?.schema?.openAPIV3Schema?.properties?.spec?.properties?.allocations?.additionalProperties;
  if (entry?.properties && !entry.properties.ifname) {
    findings.push(
      warning("The CRDs are older than upstream's v0.8, and drop each address's interface", APPLY),
    );
  } else if (pools && !pools.subresources?.status) {
    findings.push(note("The CRDs are upstream's. They work, but pools have no status", APPLY));
  }
  return orOk(findings, 'All three are installed');
}
