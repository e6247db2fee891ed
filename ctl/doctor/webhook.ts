import { reasonOf } from '../../lib/kube/api-error.ts';
import { pathOf } from '../../lib/kube/resource.ts';
import { GROUP, IP_POOLS } from '../../lib/records/kinds.ts';
import { bundleOf, CONFIGURATIONS } from '../../lib/records/webhook-configuration.ts';
import { collect, type Session } from '../session.ts';
import { error, type Finding, note, ok, warning } from './finding.ts';

const POOL_WEBHOOK = `vippool.${GROUP}`;
/** The API server waits up to 30 s for a webhook. */
const PROBE_MS = 40_000;

export async function checkWebhook(session: Session): Promise<Finding[]> {
  const found = await collect(session.api, CONFIGURATIONS, undefined, ({ metadata, webhooks }) => {
    const webhook = webhooks?.find(({ name }) => name === POOL_WEBHOOK);
    return webhook && { webhook, configuration: metadata.name };
  });
  if (found.length === 0) return [note('None is registered, so edits by hand are not validated')];
  const untrusted = found.flatMap(({ configuration, webhook }) => {
    if (bundleOf(webhook).some(({ validToDate }) => validToDate.getTime() > Date.now())) return [];
    return (webhook.failurePolicy === 'Ignore' ? warning : error)(
      `${configuration} has no caBundle that is still valid`,
      `The operator writes it: check that it runs with --webhook-config-name=${configuration}`,
    );
  });
  const names = found.map(({ configuration }) => configuration).join(', ');
  return untrusted.length > 0 ? untrusted : [await probe(session, names)];
}

/** Only a request shows whether the API server gets through. A dry run stores nothing, whatever the answer. */
async function probe({ transport, namespace }: Session, names: string): Promise<Finding> {
  const { apiVersion, kind } = IP_POOLS;
  const response = await transport({
    method: 'POST',
    path: `${pathOf(IP_POOLS, namespace)}?dryRun=All`,
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({
      apiVersion,
      kind,
      metadata: { generateName: 'doctor-' },
      spec: { range: 'not-a-range', allocations: {} },
    }),
    timeoutMs: PROBE_MS,
    stallMs: PROBE_MS,
  });
  const reason = reasonOf(response);
  const remedy =
    'Check that the operator is ready, and that no firewall keeps the API server from its webhook port. ' +
    `If no operator is meant to run: kubectl delete validatingwebhookconfiguration ${names}`;
  if (reason.includes(`"${POOL_WEBHOOK}" denied`)) return ok(`${names} refused an invalid pool in a dry run`);
  if (response.status < 300) return warning(`${names} does not answer, so edits are not validated`, remedy);
  if (reason.includes('failed calling webhook'))
    return error(`${names} blocks edits of pools: ${reason}`, remedy);
  return note(`${names} is registered, but a dry run could not try it: ${reason}`);
}
