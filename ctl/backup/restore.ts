import { describeOwner } from '../../lib/store/owner-ref.ts';
import { counted } from '../../lib/words.ts';
import { Exit, Refusal } from '../exit.ts';
import type { Page } from '../output/page.ts';
import type { Session } from '../session.ts';
import { readText, STANDARD_STREAM } from './file.ts';
import { type Backup, parseBackup } from './format.ts';
import { merge, type Outcome, outcomeOf } from './merge.ts';
import { plannerFor } from './plan.ts';

export interface RestoreFlags {
  readonly allHolds?: boolean;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
  /** Set when the user has said where the records go. */
  readonly namespace?: string;
}

const MOST_ROWS = 20;

const NOUNS: Record<Outcome['kind'], string> = {
  pool: 'IPPool',
  address: 'address',
  reservation: 'reservation',
  slices: 'NodeSlicePool',
  'address-pool': 'AddressPool',
  history: 'history of',
};

export const readBackup = async (file: string): Promise<Backup> =>
  parseBackup(await readText(file), file === STANDARD_STREAM ? 'the input' : file);

export async function restore(session: Session, backup: Backup, flags: RestoreFlags): Promise<Exit> {
  const { namespace, terminal } = session;
  const { origin } = backup;
  // A cluster without records cannot show where the plugin will look for them.
  if (origin.namespace !== namespace && !flags.namespace)
    throw new Refusal(
      `the backup is of namespace ${origin.namespace}, not ${namespace}: say with -n where the plugin keeps its records`,
    );
  const report = (outcomes: readonly Outcome[], summary: string): Exit => {
    terminal.show({
      data: { namespace, backup: origin, records: outcomes },
      draw(page) {
        drawProblems(page, outcomes);
        page.paragraph(`${summary} ${describeRest(outcomes)}`);
      },
    });
    return outcomes.some(isProblem) ? Exit.problems : Exit.healthy;
  };

  const planner = plannerFor(session, backup, flags.allHolds ?? false);
  const steps = await planner(new Set());
  const plan = steps.map(outcomeOf);
  const agreed = new Set(steps.filter(({ result }) => result === 'missing').map(({ key }) => key));
  terminal.draw((page) => {
    page.paragraph(`Backup of namespace ${origin.namespace}, made at ${origin.createdAt}.`);
    drawPlan(page, plan);
  });
  const what = counted(agreed.size, 'record');
  if (agreed.size === 0) return report(plan, 'Nothing to restore.');
  if (flags.dryRun) return report(plan, `Would restore ${what}.`);
  if (!flags.yes && !(await terminal.confirm(`Restore ${what}? ${describeRest(plan)}`))) {
    report(plan, 'Nothing was changed. To restore without being asked, add --yes.');
    return Exit.problems;
  }
  // The question may have been open for a long time.
  const outcomes = await merge(session, planner, flags.yes ? steps : await planner(new Set()), agreed);
  return report(outcomes, `Restored ${counted(countOf(outcomes, 'restored'), 'record')}.`);
}

const isProblem = ({ result }: Outcome): boolean => result === 'conflict' || result === 'failed';

const countOf = (outcomes: readonly Outcome[], wanted: Outcome['result']): number =>
  outcomes.filter(({ result }) => result === wanted).length;

function describeRest(outcomes: readonly Outcome[]): string {
  const failed = countOf(outcomes, 'failed');
  const counts = [
    `${countOf(outcomes, 'present')} present already`,
    `${countOf(outcomes, 'obsolete')} obsolete`,
    counted(countOf(outcomes, 'conflict'), 'conflict'),
  ];
  return `${counts.join(', ')}${failed > 0 ? `, ${failed} failed` : ''}.`;
}

function drawPlan(page: Page, plan: readonly Outcome[]): void {
  const { wide } = page.layout;
  const rows = (['missing', 'obsolete'] as const).flatMap((each) =>
    plan.filter(({ result }) => result === each),
  );
  const shown = wide ? rows : rows.slice(0, MOST_ROWS);
  if (shown.length > 0)
    page.table<Outcome>(
      [
        {
          title: 'PLAN',
          cell: ({ result }) => (result === 'missing' ? 'restore' : { text: result, tone: 'faint' }),
        },
        { title: 'RECORD', cell: ({ kind, name }) => (kind === 'address' ? name : `${NOUNS[kind]} ${name}`) },
        { title: 'OWNER', cell: ({ owner }) => owner },
        { title: 'POOL', cell: ({ pool }) => pool, show: 'wide' },
        { title: 'NOTE', cell: ({ reason }) => reason, show: 'if-room' },
      ],
      shown,
    );
  if (rows.length > shown.length) page.line(`and ${rows.length - shown.length} more, which -o wide shows`);
}

function drawProblems(page: Page, outcomes: readonly Outcome[]): void {
  for (const { kind, name, pool, owner, result, reason = '' } of outcomes.filter(isProblem)) {
    const whose =
      owner === undefined ? '' : ` of ${kind === 'slices' ? `node ${owner}` : describeOwner(owner)}`;
    const what = `${NOUNS[kind]} ${name}${whose}${pool ? ` in pool ${pool}` : ''}`;
    page.paragraph(`${what}: ${reason}`, { text: `${result}: `, tone: 'bad' });
  }
}
