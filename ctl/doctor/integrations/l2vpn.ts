import { ifReadable } from '../../../lib/kube/tables.ts';
import { isReady, L2VPN_CLAIMS, L2VPNS, NETBOX_GROUP, readinessOf } from '../../../lib/records/l2vpn.ts';
import { keyOf, nameOf } from '../../../lib/records/names.ts';
import { counted } from '../../../lib/words.ts';
import type { Session } from '../../session.ts';
import { error, type Finding, note, orOk, warning } from '../finding.ts';
import { checkNeeds, type Need } from '../permissions.ts';
import { type IntegrationCheck, turnedOff } from './common.ts';
import { checkNetBoxSecret } from './netbox.ts';

const CRDS = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  plural: 'customresourcedefinitions',
};
const MOST_SHOWN = 10;

const NEEDS: Need[] = [
  [L2VPNS, 'get list watch create update patch delete', 'cluster'],
  [L2VPN_CLAIMS, 'get list watch patch', 'cluster'],
  [{ ...L2VPNS, plural: 'l2vpns/status' }, 'patch', 'cluster'],
  [{ ...L2VPN_CLAIMS, plural: 'l2vpnclaims/status' }, 'patch', 'cluster'],
];

/** Undefined when the caller may not read CRDs. */
async function originOfCrds({ api }: Session): Promise<'ours' | 'foreign' | 'missing' | undefined> {
  const reads = [L2VPNS, L2VPN_CLAIMS].map(({ plural }) =>
    api.getMetadata(CRDS, undefined, `${plural}.${NETBOX_GROUP}`),
  );
  const crds = await ifReadable(Promise.all(reads));
  if (!crds) return undefined;
  if (crds.includes(undefined)) return 'missing';
  return crds.every((each) => each?.metadata.labels?.['app.kubernetes.io/part-of'] === 'whereabouts')
    ? 'ours'
    : 'foreign';
}

async function readObjects({ api }: Session) {
  const claims = (await ifReadable(api.list(L2VPN_CLAIMS))) ?? [];
  const l2vpns = (await ifReadable(api.list(L2VPNS))) ?? [];
  // A claim repeats what is wrong with its L2VPN.
  const bare = l2vpns.filter(
    ({ metadata }) => !metadata.ownerReferences?.some(({ kind }) => kind === L2VPN_CLAIMS.kind),
  );
  return [
    ...claims.map((object) => ({ object, title: `L2VPNClaim ${keyOf(nameOf(object))}` })),
    ...bare.map((object) => ({ object, title: `L2VPN ${keyOf(nameOf(object))}` })),
  ];
}

export const checkL2vpn: IntegrationCheck = async (session, operator) => {
  const origin = await originOfCrds(session);
  // Under its own CRDs, the objects are for NetBox's operator.
  if (!operator && origin !== 'ours') return [];
  if (origin === 'missing')
    return [
      error(
        'The CRDs of L2VPN and L2VPNClaim are missing',
        'Set integrations.l2vpn.installCRDs=true in the chart',
      ),
    ];
  const objects = await readObjects(session);
  if (!operator)
    return turnedOff(
      'l2vpn',
      objects.map(({ title }) => title),
    );
  const unready = objects.filter(({ object }) => !isReady(object));
  const findings: Finding[] = [
    ...(await checkNeeds(session, operator, NEEDS)),
    ...(await checkNetBoxSecret(session, operator)),
    ...unready
      .slice(0, MOST_SHOWN)
      .map(({ object, title }) =>
        warning(
          `${title}: ${readinessOf(object)?.message ?? 'The operator has not looked at it yet'}`,
          'See docs/how-to/l2vpn.md',
        ),
      ),
  ];
  if (unready.length > MOST_SHOWN)
    findings.push(
      note(`${unready.length - MOST_SHOWN} more are not ready`, 'kubectl get l2vpnclaims,l2vpns -A'),
    );
  if (origin === 'foreign')
    findings.push(
      warning(
        "The CRDs are not ours. If NetBox's own operator runs, two controllers serve one kind",
        'Turn one of the two off: see docs/how-to/l2vpn.md#netboxs-own-operator',
      ),
    );
  return orOk(findings, `It keeps ${counted(objects.length, 'identifier')} in NetBox`);
};
