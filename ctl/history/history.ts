import { some } from '../../lib/words.ts';
import type { Subject } from '../arguments.ts';
import { Exit } from '../exit.ts';
import type { Column } from '../output/page.ts';
import type { Session } from '../session.ts';
import { historyOf, nameOfSubject, NO_HISTORY, type TenureRow } from './read.ts';

export const toSeconds = (time: string): string => time.replace(/\.\d+Z$/, 'Z');

export const beginningOf = ({ from, fromObserved }: TenureRow): string =>
  from === undefined ? 'before the history' : `${fromObserved ? '' : 'by '}${toSeconds(from)}`;

export const endOf = ({ until, untilObserved }: TenureRow): string | undefined =>
  until && `${untilObserved ? '' : 'by '}${toSeconds(until)}`;

const COLUMNS: Column<TenureRow>[] = [
  { title: 'FROM', cell: beginningOf },
  { title: 'UNTIL', cell: endOf },
  { title: 'ADDRESS', cell: ({ address }) => address },
  { title: 'OWNER', cell: ({ owner }) => owner },
  { title: 'INTERFACE', cell: (row) => row.interface, show: 'if-room' },
  { title: 'NODE', cell: ({ node }) => node, show: 'if-room' },
  { title: 'POOL', cell: ({ addressPool, pool }) => addressPool ?? pool, show: 'if-room' },
  { title: 'NETWORK', cell: ({ network }) => network, show: 'wide' },
  { title: 'STORED IN', cell: ({ namespace }) => namespace, show: 'wide' },
  { title: 'UID', cell: ({ podUid }) => podUid, show: 'wide' },
];

export async function history(session: Session, subject: Subject): Promise<Exit> {
  const { namespace, terminal } = session;
  const { tenures, observed, completeSince } = await historyOf(session, subject);
  const gaps = observed
    .slice(1)
    .map(({ from }, index) => `${toSeconds(observed[index]?.until ?? '')} to ${toSeconds(from)}`);
  const [first, last] = [observed[0], observed.at(-1)];
  terminal.show({
    data: { namespace, tenures, observed, completeSince },
    draw(page) {
      if (tenures.length > 0) page.table(COLUMNS, tenures);
      else
        page.paragraph(
          first
            ? `The history has nothing about ${nameOfSubject(subject)}.`
            : `Namespace ${namespace} has no history. ${NO_HISTORY}.`,
        );
      if (!first || !last) return;
      page.gap();
      page.fields({
        Observed: `${toSeconds(first.from)} to ${toSeconds(last.until)}`,
        'Not observed': some(gaps.toReversed(), page.layout.wide ? Infinity : 3),
      });
    },
  });
  return tenures.length > 0 ? Exit.healthy : Exit.problems;
}
