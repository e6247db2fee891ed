import { describeOwner } from '../../lib/store/owner-ref.ts';
import type { Subject } from '../arguments.ts';
import { Exit } from '../exit.ts';
import type { Page } from '../output/page.ts';
import type { Session } from '../session.ts';
import { beginningOf, endOf, toSeconds } from './history.ts';
import { historyOf, nameOfSubject, NO_HISTORY, type SubjectHistory, type TenureRow } from './read.ts';

/** The stored history is a few seconds behind, so a question about a moment ago waits for it. */
const CATCH_UP_MS = 12_000;

export async function whoAt(session: Session, subject: Subject, time: Date): Promise<Exit> {
  const { api, namespace, terminal } = session;
  const at = time.toISOString();
  const isBehind = ({ observed }: SubjectHistory): boolean => {
    const untilMs = Date.parse(observed.at(-1)?.until ?? '');
    return untilMs < time.getTime() && api.clock.now() < untilMs + CATCH_UP_MS;
  };
  let history = await historyOf(session, subject);
  while (isBehind(history)) history = await api.clock.sleep(1000).then(() => historyOf(session, subject));

  const covering = history.tenures.filter(
    ({ from = '', until }) => from <= at && (until === undefined || at < until),
  );
  const mayHaveEnded = ({ from = '', untilObserved }: TenureRow): boolean =>
    !untilObserved && history.lostFrom.some((lost) => from <= lost && lost < at);
  const unknown = whyUnknown(history, at, covering.length > 0 && !covering.some(mayHaveEnded));
  const addresses = unknown ? [] : covering;
  const name = nameOfSubject(subject);
  const question = 'address' in subject ? `who had ${name}` : `which addresses ${name} had`;
  terminal.show({
    data: { namespace, at, known: !unknown, reason: unknown, addresses },
    draw(page) {
      for (const row of addresses) draw(page, row, at, namespace);
      if (unknown) page.paragraph(`The history does not know ${question} at ${toSeconds(at)}: ${unknown}.`);
      else if (addresses.length === 0)
        page.paragraph(
          'address' in subject
            ? `Nobody had ${name} at ${toSeconds(at)}.`
            : `${name} had no address at ${toSeconds(at)}.`,
        );
    },
  });
  return addresses.length > 0 ? Exit.healthy : Exit.problems;
}

function whyUnknown(
  { observed, completeSince }: SubjectHistory,
  at: string,
  isFound: boolean,
): string | undefined {
  const before = observed.findLast(({ from }) => from <= at);
  const after = observed.find(({ from }) => from > at);
  if (!before) return after ? `it begins at ${toSeconds(after.from)}` : `there is none. ${NO_HISTORY}`;
  if (before.until < at)
    return after
      ? `that time was not observed, from ${toSeconds(before.until)} to ${toSeconds(after.from)}`
      : `it ends at ${toSeconds(before.until)}`;
  const isComplete = completeSince !== undefined && completeSince <= at;
  return isFound || isComplete
    ? undefined
    : 'a part of it is missing, or --history-size is too small for the addresses in use';
}

function draw(page: Page, row: TenureRow, at: string, namespace: string): void {
  page.gap();
  page.fields({
    Address: { text: row.address, tone: 'strong' },
    At: toSeconds(at),
    Owner: describeOwner(row.owner),
    UID: row.podUid,
    Interface: row.interface,
    Node: row.node,
    Network: row.network,
    Pool: row.addressPool ?? row.pool,
    'Stored in': row.namespace === namespace ? undefined : `namespace ${row.namespace}`,
    From: beginningOf(row),
    Until: endOf(row),
  });
}
