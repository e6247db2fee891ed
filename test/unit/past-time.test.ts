import { expect, test } from 'vitest';
import { asPastTime } from '../../ctl/history/time.ts';

/** A Thursday, in the local zone. */
const NOW = new Date(2026, 2, 5, 12, 0, 0);
const local = (day, hours, minutes = 0, seconds = 0) => new Date(2026, 2, day, hours, minutes, seconds);

test.each([
  ['2026-03-03T14:00:00Z', new Date('2026-03-03T14:00:00Z')],
  ['2026-03-03T14:00:00.250+05:30', new Date('2026-03-03T08:30:00.250Z')],
  ['2026-03-03T14:00:00.123456789Z', new Date('2026-03-03T14:00:00.123Z')],
  ['2026-03-03t14:00:00z', new Date('2026-03-03T14:00:00Z')],
  ['2026-03-03 14:00', local(3, 14)],
  ['2026-03-03T14:00', local(3, 14)],
  ['2026-03-03T14:00:07', local(3, 14, 0, 7)],
  ['2h ago', local(5, 10)],
  ['90s ago', local(5, 11, 58, 30)],
  ['5m ago', local(5, 11, 55)],
  ['1h30m ago', local(5, 10, 30)],
  ['1.5h ago', local(5, 10, 30)],
  ['2d ago', local(3, 12)],
  ['3 hours ago', local(5, 9)],
  ['now', NOW],
  ['Tuesday at 14:00', local(3, 14)],
  ['friday 9:00', local(-1, 9)],
  ['yesterday 14:00', local(4, 14)],
  ['14:00', local(4, 14)],
  ['11:30', local(5, 11, 30)],
])('%s is read', (text, time) => expect(asPastTime(text, NOW)).toEqual(time));

test.each([
  ['', /Expected a time such/],
  ['soon', /Expected a time such/],
  ['2026-02-30 14:00', /Expected a time such/],
  ['2026-03-03 14:00 or so', /Expected a time such/],
  ['2026-03-03', /time of day too/],
  ['2h', /in the future|Expected a time/],
  ['2026-03-06 14:00', /in the future/],
])('"%s" is refused', (text, message) => expect(() => asPastTime(text, NOW)).toThrow(message));
