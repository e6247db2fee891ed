import { type Outcome, repair } from '../../lib/cleanup/repair.ts';
import { messageOf } from '../../lib/unknown.ts';
import { Exit } from '../exit.ts';
import type { Page } from '../output/page.ts';
import { counted } from '../../lib/words.ts';
import type { Session } from '../session.ts';
import type { Warning } from './bounds.ts';
import { findProblems, type Problem, type CheckResult } from './problems.ts';

export interface CheckFlags {
  readonly fix?: boolean;
  readonly yes?: boolean;
  readonly dryRun?: boolean;
}

/** Repairs between two updates of the progress line. */
const REPAIRS_PER_STEP = 512;

export async function check(session: Session, { fix, yes, dryRun }: CheckFlags): Promise<Exit> {
  const { terminal, namespace } = session;
  const before = await findProblems(session);
  const plan = before.problems.filter(({ data }) => data.fixable);
  const drawResult = (page: Page) => {
    drawProblems(page, before.problems, fix ? 'Plan' : '--fix');
    drawWarnings(page, before.warnings);
    drawTotals(page, namespace, before, plan.length);
  };
  const report = (
    { checked, problems, warnings }: CheckResult,
    draw: (page: Page) => void,
    repairs?: object,
  ): Exit => {
    const healthy = problems.length === 0;
    terminal.show({
      data: { namespace, healthy, checked, problems: problems.map(({ data }) => data), warnings, repairs },
      draw,
    });
    return healthy ? Exit.healthy : Exit.problems;
  };
  if (!fix || dryRun || plan.length === 0) return report(before, drawResult, fix ? [] : undefined);

  terminal.draw(drawResult);
  if (!yes && !(await terminal.confirm(`Make ${counted(plan.length, 'repair')}?`))) {
    return report(
      before,
      (page) => page.line('Nothing was changed. To repair without being asked, add --yes.'),
      [],
    );
  }
  const repairs = (await carryOut(session, before)).map(({ finding: { kind, message }, result, error }) => ({
    kind,
    message,
    result,
    error: result === 'failed' ? messageOf(error) : undefined,
  }));
  const count = (result: Outcome['result']) => repairs.filter((each) => each.result === result).length;
  terminal.draw((page) => {
    page.line();
    for (const { message, error } of repairs) {
      if (error !== undefined) page.paragraph(`${message}: ${error}`, { text: 'failed: ', tone: 'bad' });
    }
    const left =
      count('left') > 0 ? ` Left ${count('left')} alone, which a fresh read did not bear out.` : '';
    page.paragraph(`Repaired ${count('repaired')} of ${repairs.length}.${left}`);
  });
  const after = await findProblems(session);
  const drawRest = (page: Page) => {
    drawProblems(page, after.problems, '--fix');
    page.gap();
    page.line(
      after.problems.length > 0
        ? `${counted(after.problems.length, 'problem')} left.`
        : 'No problems are left.',
    );
  };
  return report(after, drawRest, repairs);
}

/** However long the question waited for its answer, each repair proves its finding again before it writes. */
async function carryOut({ api, terminal }: Session, { problems, rules }: CheckResult): Promise<Outcome[]> {
  const findings = problems.flatMap((problem) => problem.repair ?? []);
  const outcomes: Outcome[] = [];
  while (outcomes.length < findings.length) {
    terminal.progress(`Repairing: ${outcomes.length} of ${findings.length} done`);
    outcomes.push(
      ...(await repair(api, findings.slice(outcomes.length, outcomes.length + REPAIRS_PER_STEP), rules)),
    );
  }
  return outcomes;
}

function drawProblems(page: Page, problems: readonly Problem[], fixLabel: string): void {
  for (const [remedy, group] of Map.groupBy(problems, ({ data }) => data.remedy)) {
    const kinds = new Set(group.map(({ data }) => data.kind));
    const fixable = group.some(({ data }) => data.fixable);
    page.gap();
    page.line({
      text: `${[...kinds].join(', ')} (${group.length})`,
      tone: kinds.has('duplicate') ? 'bad' : 'warning',
    });
    for (const { data } of group) page.paragraph(data.message, '  - ');
    page.paragraph(`${remedy}.`, { text: `  ${fixable ? fixLabel : 'By hand'}: `, tone: 'strong' });
  }
}

function drawWarnings(page: Page, warnings: readonly Warning[]): void {
  const [first] = warnings;
  if (!first) return;
  page.gap();
  page.line({ text: `warning: ${first.kind} (${warnings.length})`, tone: 'warning' });
  for (const { message } of warnings) page.paragraph(message, '  - ');
  page.paragraph(`${first.remedy}.`, { text: '  By hand: ', tone: 'strong' });
}

function drawTotals(
  page: Page,
  namespace: string,
  { checked, problems, warnings }: CheckResult,
  fixable: number,
): void {
  const { addresses, pools, reservations, pods } = checked;
  const records = `${counted(addresses, 'address')} in ${counted(pools, 'pool')} and ${counted(reservations, 'reservation')}`;
  page.gap();
  page.paragraph(`Checked ${records} of namespace ${namespace} against ${counted(pods, 'pod')}.`);
  if (problems.length === 0 && warnings.length > 0)
    page.line(`The records are right, with ${counted(warnings.length, 'warning')}.`);
  else if (problems.length === 0) page.line({ text: 'No problems found.', tone: 'good' });
  else
    page.line(
      `${counted(problems.length, 'problem')} found, of which --fix can repair ${fixable || 'none'}.`,
    );
}
