import { describe, expect, test } from 'vitest';
import { describeRun, runSeed, shrink } from './explore.ts';
import type { Theme } from './generate.ts';
import { LOSSES } from './plan.ts';
import { RACES } from './races.ts';
import { FEWEST_RUNS, Tally } from './tally.ts';
import { WEAKNESSES, type Weakness } from './weaknesses.ts';
import { play } from './world.ts';

/** Runs seeds 1 to `last`, up to the first that fails. */
async function search(last: number, theme?: Theme, weakness?: Weakness) {
  const tally = new Tally();
  for (let seed = 1; seed <= last; seed++) {
    const run = await runSeed(seed, theme, weakness);
    tally.add(run);
    if (run.violation) return { tally, seed, failed: run };
  }
  return { tally };
}

async function expectNoViolation(last: number, theme?: Theme) {
  const { tally, seed, failed } = await search(last, theme);
  if (failed) expect.fail(`Seed ${seed} fails. Shrunk:\n${describeRun(await shrink(failed))}`);
  return tally;
}

test('the invariants hold under random workloads, which meet every fault and need every excuse, but seldom', async () => {
  const tally = await expectNoViolation(FEWEST_RUNS);
  console.log(tally.describeExcuses());
  expect([...tally.overused(), ...(await tally.unused())]).toEqual([]);
  expect([...tally.events.keys()]).toEqual(
    expect.arrayContaining([
      ...['ADD', 'DEL', 'GC'].flatMap((verb) => [`${verb} succeeded`, `${verb} failed`]),
      ...['error', 'busy', 'lost', 'late', 'killed', 'killed-sending'].map((fault) => `fault ${fault}`),
      ...[...LOSSES.map((what) => `loss of ${what}`), 'roll-back'],
      ...['recorded', 'restored', 'ended', 'clash'].map((outcome) => `restore ${outcome}`),
      ...['orphan', 'expired-hold', 'lone-reservation', 'missing-reservation', 'missing-entry'].map(
        (kind) => `repaired ${kind}`,
      ),
    ]),
  );
});

test.each([
  [42_464, "a deleted sticky pod's ADD meets its successor's address in a second range"],
  [49_593, 'a superseded DEL repeats its delete after a rollback'],
  [72_186, "an older sandbox's ADD meets its successor's lost records"],
  [75_632, "an older sandbox's ADD meets its successor's restored record"],
  [77_899, 'a sticky ADD is killed after a stale list'],
  [78_224, 'a reservation is made after its entry has gone, without a journal'],
  [79_009, 'a sticky record appears at an address that was seen empty'],
  [92_044, "a rollback brings back the record of a sandbox's other interface"],
  [93_664, 'two ADDs of one container run across a rollback'],
])('the invariants hold in the rare run %i: %s', async (seed) => {
  expect((await runSeed(seed)).violation).toBeUndefined();
});

test.each([
  [669, 'dual-stack-takeover-beside-a-migration'],
  [852, 'sticky-pod-beside-a-migration'],
  [1042, 'sticky-pod-beside-a-migration'],
] as const)('the invariants hold in the rare run %i of the race %s', async (seed, race) => {
  expect((await runSeed(seed, RACES[race])).violation).toBeUndefined();
});

test.each(Object.entries(RACES))('the invariants hold in the race %s', async (_, race) => {
  expect([...(await expectNoViolation(100, race)).events.keys()]).toContain('ADD succeeded');
});

describe('a violation is found without the safeguard', () => {
  test.each(Object.entries(WEAKNESSES))('%s', async (_, weakness) => {
    const { seed, failed } = await search(3000, weakness.theme, weakness);
    expect(failed?.violation?.rule).toMatch(
      /^(duplicate|unrecorded|own-address|unrestored|restore|changed|unrested|leak|quota|offer)$/,
    );
    expect((await runSeed(seed!, weakness.theme)).violation).toBeUndefined();
  });
});

test('a seed gives the same run each time, and so does its saved plan', async () => {
  const run = await runSeed(7);
  expect(run.trace.length).toBeGreaterThan(20);
  expect((await runSeed(7)).trace).toEqual(run.trace);
  expect((await play(JSON.parse(JSON.stringify(run.plan)))).trace).toEqual(run.trace);
});

test('shrinking leaves a few steps that break the same rule', async () => {
  const weakness = WEAKNESSES['reservation-exists'];
  const { failed } = await search(100, { layout: 'overlapping', feature: 'plain' }, weakness);
  const shrunk = await shrink(failed!, weakness);
  expect(shrunk.violation?.rule).toBe(failed!.violation?.rule);
  expect(shrunk.plan.steps.length).toBeLessThan(Math.min(failed!.plan.steps.length, 7));
  expect(describeRun(shrunk)).toMatch(/POST reservation 10\.0\.0\.\d.* -> 201\n(.*\n)*unrecorded: /);
});
