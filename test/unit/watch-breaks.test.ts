import { expect, test } from 'vitest';
import { WatchBreaks } from '../../operator/runtime/watch-breaks.ts';

/** A first watch ran from 0 until 30,000 ms. `at` sets the clock. */
function afterFirstWatch(silentMs = 0) {
  let nowMs = 0;
  const breaks = new WatchBreaks({ now: () => nowMs });
  const at = (ms: number) => {
    nowMs = ms;
    return breaks;
  };
  at(0).watchStarted();
  at(30_000).watchEnded(silentMs);
  return at;
}

test('a watch that is renewed at once leaves no break, although nothing else runs for seconds', () => {
  const at = afterFirstWatch();
  at(30_001).watchStarted();
  expect(at(36_000).lastLong()).toBeUndefined();
});

test('a break lasts through watches that fail at once, until one has run for a second', () => {
  const at = afterFirstWatch();
  at(32_000).watchStarted();
  at(32_100).watchEnded(0);
  expect(at(34_000).lastLong()).toEqual({ fromMs: 30_000, untilMs: Infinity });
  at(35_000).watchStarted();
  expect(at(35_999).lastLong()).toEqual({ fromMs: 30_000, untilMs: Infinity });
  at(60_000).watchEnded(0);
  at(60_001).watchStarted();
  expect(at(70_000).lastLong()).toEqual({ fromMs: 30_000, untilMs: 36_000 });
});

test('the break of a stalled watch begins when it fell silent', () => {
  const at = afterFirstWatch(20_000);
  at(30_001).watchStarted();
  expect(at(40_000).lastLong()).toEqual({ fromMs: 10_000, untilMs: 31_001 });
});
