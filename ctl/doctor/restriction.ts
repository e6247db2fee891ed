import { formatAddress } from '../../lib/address/address.ts';
import type { Records } from '../../lib/inventory/snapshot.ts';
import { denialIn, reasonOf } from '../../lib/kube/api-error.ts';
import { pathOf } from '../../lib/kube/resource.ts';
import { ifReadable, listTable } from '../../lib/kube/tables.ts';
import { GROUP, RESERVATIONS } from '../../lib/records/kinds.ts';
import { PODS } from '../../lib/records/pod.ts';
import { ADMISSION_POLICIES, isNodeRestriction } from '../../lib/records/restriction.ts';
import type { Allocation } from '../../lib/store/allocation.ts';
import { allocationsIn, listPools } from '../../lib/store/listing.ts';
import { counted, some } from '../../lib/words.ts';
import type { Session } from '../session.ts';
import type { Workload } from '../workloads.ts';
import { error, type Finding, note, ok, warning } from './finding.ts';

const PROBE_MS = 40_000;

/** Silent unless the chart's policy is there. Until then it does not wait for what other checks may fail to read. */
export async function checkRestriction(
  session: Session,
  records: Promise<Records>,
  workloads: Promise<readonly Workload[]>,
): Promise<Finding[]> {
  const policies = await ifReadable(session.api.list(ADMISSION_POLICIES, undefined, { metadataOnly: true }));
  const isOn = policies?.some(
    ({ metadata: { name, labels } }) =>
      isNodeRestriction(name) && labels?.['app.kubernetes.io/part-of'] === 'whereabouts',
  );
  if (!isOn) return [];
  const installers = (await workloads).filter(({ role }) => role === 'installer');
  const allocations = listPools(await records).flatMap(allocationsIn);
  const attached = allocations.filter(({ owner }) => owner.kind === 'sandbox');
  return [
    ...(await Promise.all(installers.map((each) => probe(session, each)))),
    ...unprotected(attached),
    ...(await misplaced(session, attached)),
  ];
}

/** Only a request shows that the policy is bound, and to this account. A dry run stores nothing, whatever the answer. */
async function probe({ transport }: Session, { object, namespace, title }: Workload): Promise<Finding> {
  const account = object.spec.template.spec?.serviceAccountName ?? 'default';
  const { apiVersion, kind } = RESERVATIONS;
  const response = await transport({
    method: 'POST',
    path: `${pathOf(RESERVATIONS, namespace)}?dryRun=All`,
    headers: {
      'content-type': 'application/json',
      'impersonate-user': `system:serviceaccount:${namespace}:${account}`,
    },
    body: JSON.stringify({
      apiVersion,
      kind,
      metadata: { generateName: 'doctor-' },
      spec: { podref: 'default/doctor' },
    }),
    timeoutMs: PROBE_MS,
    stallMs: PROBE_MS,
  });
  if (denialIn(response))
    return ok(`The policy denied account ${account} a write without a node, in a dry run`);
  if (response.status >= 300) return note(`A dry run could not try the policy: ${reasonOf(response)}`);
  return error(
    `The policy does not hold account ${account} of ${title}, so its nodes can change every record`,
    'Upgrade the chart again, which restores the policy and its binding',
  );
}

const isProtected = ({ layout, details }: Allocation): boolean => layout === 'address' && !!details?.node;

function unprotected(attached: readonly Allocation[]): Finding[] {
  const open = Map.groupBy(
    attached.filter((each) => !isProtected(each)),
    ({ layout }) => layout,
  );
  return [...open].map(([layout, { length }]) => {
    const addresses = `Any node can change ${counted(length, 'attached address')}`;
    return layout === 'address'
      ? note(`${addresses} whose record names no node`, 'The next sandbox of each pod names its node')
      : note(`${addresses} in the ippool layout`, 'Set layout=address, and run "migrate --to address"');
  });
}

/** Records written under a wrong NODENAME, before the policy was there. Their own node may not release them. */
async function misplaced({ api }: Session, attached: readonly Allocation[]): Promise<Finding[]> {
  const pods = await listTable(api, PODS, (pod) => ({ uid: pod.metadata.uid, node: pod.spec?.nodeName }));
  const found = attached.filter(isProtected).flatMap(({ owner, details, address }) => {
    const pod = pods.get(owner.ref);
    const isElsewhere = pod?.node && pod.uid === details?.podUid && pod.node !== details?.node;
    return isElsewhere ? `${formatAddress(address)} (pod ${owner.ref} on ${pod.node})` : [];
  });
  if (found.length === 0) return [];
  return [
    warning(
      `DEL will be denied where a record names another node than its pod's: ${some(found, 3)}`,
      `Correct that node's NODENAME, and each record: kubectl annotate --overwrite ${RESERVATIONS.plural} NAME ${GROUP}/node=NODE`,
    ),
  ];
}
