import { casual } from 'chrono-node/en';
import { InvalidArgumentError } from 'commander';

const LONGEST_TEXT = 100;
/** The clocks of two machines differ a little. */
const SLACK_MS = 5000;

/** A moment in the past, as people type it. Without a zone it is local. */
export function asPastTime(written: string, now = new Date()): Date {
  // The library reads no finer than milliseconds.
  const text = written.trim().replace(/(:\d\d\.\d{3})\d+/, '$1');
  const [found] = text.length > LONGEST_TEXT ? [] : casual.parse(text, now);
  if (!found || found.text.length < text.replace(/^(on|at) /i, '').length || found.end)
    throw new InvalidArgumentError(
      'Expected a time such as 2026-03-03T14:00:00Z, "2026-03-03 14:00", "Tuesday 14:00" or "2h ago".',
    );
  const { start } = found;
  const time = start.date();
  const isWeekday = start.isCertain('weekday') && !start.isCertain('day');
  if (!start.isCertain('hour') && !/\bago$/i.test(text))
    throw new InvalidArgumentError('Expected a time of day too, such as "2026-03-03 14:00".');
  // A weekday or a time of day alone is the last one.
  if (time > now && (isWeekday || !start.isCertain('day')))
    time.setDate(time.getDate() - (isWeekday ? 7 : 1));
  if (time.getTime() > now.getTime() + SLACK_MS)
    throw new InvalidArgumentError(`That is ${time.toISOString()}, which is in the future.`);
  return time;
}
