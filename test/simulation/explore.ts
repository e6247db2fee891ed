import { fateSource, generatePlan, type Theme } from './generate.ts';
import type { Plan } from './plan.ts';
import type { Weakness } from './weaknesses.ts';
import { play, type Run } from './world.ts';

export const runSeed = (seed: number, theme?: Theme, weakness?: Weakness): Promise<Run> =>
  play(generatePlan(seed, theme), { draw: fateSource(seed), weakness });

/** Leaves out steps, faults and delays for as long as the same rule is still broken. */
export async function shrink(failed: Run, weakness?: Weakness): Promise<Run> {
  let best = failed;
  const accept = async (plan: Plan): Promise<boolean> => {
    const run = await play(plan, { weakness });
    if (run.violation?.rule !== failed.violation?.rule) return false;
    best = run;
    return true;
  };
  async function thin<T>(
    itemsOf: (plan: Plan) => readonly T[],
    planWith: (items: T[]) => Plan,
  ): Promise<void> {
    for (let size = itemsOf(best.plan).length; size >= 1; size = Math.floor(size / 2)) {
      for (let start = 0; start < itemsOf(best.plan).length;)
        if (!(await accept(planWith(itemsOf(best.plan).toSpliced(start, size))))) start += size;
    }
  }
  const sizeOf = ({ plan }: Run) => JSON.stringify(plan).length;

  for (let size = Infinity; sizeOf(best) < size;) {
    size = sizeOf(best);
    await thin(
      ({ steps }) => steps,
      (steps) => ({ ...best.plan, steps }),
    );
    await thin(
      ({ fates }) => Object.entries(fates),
      (fates) => ({ ...best.plan, fates: Object.fromEntries(fates) }),
    );
    for (const key of Object.keys(best.plan.fates)) {
      for (const part of Object.keys(best.plan.fates[key] ?? {}))
        await accept({
          ...best.plan,
          fates: { ...best.plan.fates, [key]: without(best.plan.fates[key], part) },
        });
    }
    for (const part of ['overlaps', 'direct', 'giveUpMs', 'withoutUid', 'forgetful']) {
      for (const { id } of best.plan.steps.filter((step) => part in step))
        await accept({
          ...best.plan,
          steps: best.plan.steps.map((step) => (step.id === id ? without(step, part) : step)),
        });
    }
    for (const part of ['forkRole', 'nodesDie']) await accept(without(best.plan, part));
  }
  return best;
}

const without = <T extends object>(object: T, key: string) =>
  Object.fromEntries(Object.entries(object ?? {}).filter(([each]) => each !== key)) as T;

export function describeRun({ plan, violation, trace }: Run): string {
  const nodes = plan.nodes.map(
    ({ agent, journal, layout }, index) =>
      `n${index} ${agent ? 'agent' : 'direct'}${journal ? '' : ' without a journal'}${layout ? ` (${layout})` : ''}`,
  );
  return [
    `networks: ${JSON.stringify(plan.networks)}`,
    `nodes: ${nodes.join(', ')}${plan.forkRole ? "; the fork's role" : ''}`,
    ...trace,
    violation?.message ?? 'no violation',
    `plan: ${JSON.stringify(plan)}`,
  ].join('\n');
}
