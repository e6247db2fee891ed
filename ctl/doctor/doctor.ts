import { readRecords } from '../../lib/inventory/snapshot.ts';
import { isApiError, isForbidden } from '../../lib/kube/api-error.ts';
import { Exit } from '../exit.ts';
import type { Page, Tone } from '../output/page.ts';
import { counted } from '../../lib/words.ts';
import type { Session } from '../session.ts';
import { checkAddressPools } from './address-pools.ts';
import { checkGoPrograms, checkOperator } from './controllers.ts';
import { checkCrds } from './crds.ts';
import { type Finding, note, type Topic, warning } from './finding.ts';
import { checkHistory } from './history.ts';
import { checkIntegrations } from './integrations/index.ts';
import { checkLayout } from './layout.ts';
import { checkNetworks } from './networks.ts';
import { checkNodes } from './nodes.ts';
import { checkPermissions } from './permissions.ts';
import { checkPools } from './pools.ts';
import { checkRestriction } from './restriction.ts';
import { checkWebhook } from './webhook.ts';
import { findWorkloads } from '../workloads.ts';

const TONES: Record<Finding['level'], Tone> = { ok: 'good', note: 'faint', warning: 'warning', error: 'bad' };

export async function doctor(session: Session): Promise<Exit> {
  const workloads = findWorkloads(session);
  const records = readRecords(session.api, session.namespace);
  const checks: [Topic, Promise<Finding[]>][] = [
    ['crds', checkCrds(session)],
    ['permissions', workloads.then((found) => checkPermissions(session, found))],
    ['nodes', workloads.then((found) => checkNodes(session, found))],
    ['operator', workloads.then((found) => checkOperator(session, found))],
    ['webhook', checkWebhook(session)],
    ['go-programs', workloads.then(checkGoPrograms)],
    ['networks', checkNetworks(session)],
    ['pools', checkPools(session, records)],
    ['layout', Promise.all([records, workloads]).then((both) => checkLayout(session, ...both))],
    // These two are silent where they do not apply, and the others say what could not be read.
    [
      'addresspools',
      Promise.all([records, workloads]).then(
        (both) => checkAddressPools(session, ...both),
        () => [],
      ),
    ],
    [
      'history',
      workloads.then(
        (found) => checkHistory(session, found),
        () => [],
      ),
    ],
    ['restriction', checkRestriction(session, records, workloads)],
    ...checkIntegrations(session, workloads),
  ];
  const topics = checks.map(async ([topic, check]) =>
    (await check.catch(unchecked)).map((finding) => ({ topic, ...finding })),
  );
  const findings = (await Promise.all(topics)).flat();
  const problems = findings.filter(({ level }) => level === 'warning' || level === 'error').length;
  session.terminal.show({
    data: { namespace: session.namespace, healthy: problems === 0, findings },
    draw(page) {
      const width = Math.max(12, ...findings.map(({ topic }) => topic.length)) + 1;
      for (const finding of findings) draw(page, finding, width);
      page.gap();
      page.line(problems > 0 ? `${counted(problems, 'problem')} found.` : 'No problems found.');
    },
  });
  return problems > 0 ? Exit.problems : Exit.healthy;
}

/** One check that cannot be made does not hide the others. A server that cannot be reached fails them all. */
function unchecked(error: unknown): Finding[] {
  if (isApiError(error, 'no-such-kind')) return [note('Not checked, because a CRD is missing')];
  if (!isForbidden(error) || !(error instanceof Error)) throw error;
  const [reason = ''] = error.message.split('; ');
  return [warning(`Not checked: ${reason}`, 'Run doctor with an account that may')];
}

function draw(
  page: Page,
  { topic, level, message, remedy }: Finding & { topic: Topic },
  width: number,
): void {
  const lead = { level: level.padEnd(9), topic: topic.padEnd(width) };
  page.paragraph(message, { text: lead.level, tone: TONES[level] }, { text: lead.topic, tone: 'strong' });
  if (remedy)
    page.paragraph(remedy, ' '.repeat(lead.level.length), {
      text: 'remedy'.padEnd(lead.topic.length),
      tone: 'faint',
    });
}
