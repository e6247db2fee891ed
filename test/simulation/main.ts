import { readFileSync } from 'node:fs';
import { Command, InvalidArgumentError, Option } from 'commander';
import { describeRun, runSeed, shrink } from './explore.ts';
import { THEMES } from './generate.ts';
import { RACES } from './races.ts';
import { WEAKNESSES } from './weaknesses.ts';
import { play } from './world.ts';

function whole(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('Expected a whole number.');
  return Number(text);
}

const options = new Command('npm run simulate --')
  .description('Runs the allocator and the sweep against an in-memory API server, under faults')
  .option('--seed <number>', 'the first seed', whole, 1)
  .option('--runs <number>', 'how many seeds', whole, 20_000)
  .option('--failures <number>', 'stop after this many', whole, 1)
  .addOption(new Option('--layout <name>', 'only these ranges').choices(THEMES.layout))
  .addOption(new Option('--feature <name>', 'only this feature').choices(THEMES.feature))
  .addOption(new Option('--race <name>', 'only this script').choices(Object.keys(RACES)))
  .addOption(new Option('--without <safeguard>', 'take one safeguard away').choices(Object.keys(WEAKNESSES)))
  .option('--replay <file>', 'print the trace of a saved plan')
  .parse()
  .opts();

const weakness = WEAKNESSES[options.without];
const theme = { ...weakness?.theme, ...RACES[options.race as keyof typeof RACES], ...options };

async function replay(path: string): Promise<boolean> {
  const run = await play(JSON.parse(readFileSync(path, 'utf8')), { weakness });
  console.log(describeRun(run));
  return !run.violation;
}

async function search(): Promise<boolean> {
  const totals = new Map<string, number>();
  const startedMs = performance.now();
  let [runs, failures] = [0, 0];
  while (runs < options.runs && failures < options.failures) {
    const seed = options.seed + runs++;
    const run = await runSeed(seed, theme, weakness);
    for (const [event, count] of run.counts) totals.set(event, (totals.get(event) ?? 0) + count);
    if (runs % 5000 === 0) console.error(`${runs} runs`);
    if (!run.violation) continue;
    failures++;
    console.log(`Seed ${seed} fails. Shrunk:\n${describeRun(await shrink(run, weakness))}\n`);
  }
  for (const [event, count] of [...totals].sort()) console.log(`${String(count).padStart(12)}  ${event}`);
  console.log(
    `${runs} runs, ${failures} failed, in ${((performance.now() - startedMs) / 1000).toFixed(0)} s`,
  );
  return failures === 0;
}

process.exitCode = (await (options.replay ? replay(options.replay) : search())) ? 0 : 1;
