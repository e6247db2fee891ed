import { type Excuse, EXCUSES } from './excuses.ts';
import { runSeed } from './explore.ts';
import type { Run } from './world.ts';

/** Fewer runs than this say little about a share. */
export const FEWEST_RUNS = 1000;
const MOST_RUNS_OF_A_THEME = 3000;

/** What a series of runs did, and how many of them needed each excuse. */
export class Tally {
  runs = 0;
  readonly events = new Map<string, number>();
  readonly #excused = new Map(Object.keys(EXCUSES).map((name) => [name as Excuse, 0]));

  add({ counts, excuses }: Pick<Run, 'counts' | 'excuses'>): void {
    this.runs++;
    for (const [event, count] of counts) this.events.set(event, (this.events.get(event) ?? 0) + count);
    for (const name of excuses) this.#excused.set(name, this.#excused.get(name)! + 1);
  }

  describeExcuses(): string {
    const lines = [...this.#excused].map(
      ([name, runs]) =>
        `${String(runs).padStart(12)}  runs excused by ${name}: ${this.#percent(runs).toFixed(2)}%, at most ${EXCUSES[name].percent}%`,
    );
    return lines.join('\n');
  }

  /** The shares are those of random runs with no theme and no safeguard removed. */
  overused(): string[] {
    return [...this.#excused]
      .filter(([name, runs]) => this.#percent(runs) > EXCUSES[name].percent)
      .map(([name, runs]) => `${name} excuses ${runs} of ${this.runs} runs, over ${EXCUSES[name].percent}%`);
  }

  /** The excuses that neither these runs nor their own themes need. */
  async unused(): Promise<string[]> {
    const unused = [];
    for (const [name, runs] of this.#excused)
      if (runs === 0 && !(await isUsedInItsTheme(name))) unused.push(`${name} is never used`);
    return unused;
  }

  #percent(runs: number): number {
    return (100 * runs) / this.runs;
  }
}

async function isUsedInItsTheme(name: Excuse): Promise<boolean> {
  const { theme } = EXCUSES[name];
  for (let seed = 1; theme && seed <= MOST_RUNS_OF_A_THEME; seed++)
    if ((await runSeed(seed, theme)).excuses.has(name)) return true;
  return false;
}
