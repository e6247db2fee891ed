import { readFileSync } from 'node:fs';
import { Command, InvalidArgumentError, Option } from 'commander';
import { type Excuse, EXCUSES } from './excuses.ts';
import { describeRun, runSeed, shrink } from './explore.ts';
import { THEMES } from './generate.ts';
import { RACES } from './races.ts';
import { FEWEST_RUNS, Tally } from './tally.ts';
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
  .addOption(new Option('--storage <name>', 'only this use of the two layouts').choices(THEMES.storage))
  .addOption(new Option('--loss <name>', 'only this loss of records').choices(THEMES.loss))
  .option('--named', 'only with AddressPools, where the ranges allow')
  .addOption(new Option('--race <name>', 'only this script').choices(Object.keys(RACES)))
  .addOption(new Option('--without <safeguard>', 'take one safeguard away').choices(Object.keys(WEAKNESSES)))
  .addOption(
    new Option('--deny <excuse>', 'do not accept one excuse')
      .choices(Object.keys(EXCUSES))
      .conflicts('without'),
  )
  .option('--replay <file>', 'print the trace of a saved plan')
  .parse()
  .opts();

const weakness = options.deny
  ? { theme: EXCUSES[options.deny as Excuse].theme ?? {}, denied: options.deny }
  : WEAKNESSES[options.without];
const theme = { ...weakness?.theme, ...RACES[options.race as keyof typeof RACES], ...options };

async function replay(path: string): Promise<boolean> {
  const run = await play(JSON.parse(readFileSync(path, 'utf8')), { weakness });
  console.log(describeRun(run));
  return !run.violation;
}

async function search(): Promise<boolean> {
  const tally = new Tally();
  const startedMs = performance.now();
  let failures = 0;
  while (tally.runs < options.runs && failures < options.failures) {
    const seed = options.seed + tally.runs;
    const run = await runSeed(seed, theme, weakness);
    tally.add(run);
    if (tally.runs % 5000 === 0) console.error(`${tally.runs} runs`);
    if (!run.violation) continue;
    failures++;
    console.log(`Seed ${seed} fails. Shrunk:\n${describeRun(await shrink(run, weakness))}\n`);
  }
  for (const [event, count] of [...tally.events].sort())
    console.log(`${String(count).padStart(12)}  ${event}`);
  const excusesHold = await judgeExcuses(tally);
  console.log(
    `${tally.runs} runs, ${failures} failed, in ${((performance.now() - startedMs) / 1000).toFixed(0)} s`,
  );
  return failures === 0 && excusesHold;
}

async function judgeExcuses(tally: Tally): Promise<boolean> {
  console.log(tally.describeExcuses());
  if (
    tally.runs < FEWEST_RUNS ||
    options.layout ||
    options.feature ||
    options.storage ||
    options.loss ||
    options.named ||
    options.race ||
    weakness
  ) {
    console.log(`The excuses are not judged: that takes ${FEWEST_RUNS} runs with no filter.`);
    return true;
  }
  const complaints = [...tally.overused(), ...(await tally.unused())];
  for (const complaint of complaints) console.log(`The excuse ${complaint}.`);
  return complaints.length === 0;
}

process.exitCode = (await (options.replay ? replay(options.replay) : search())) ? 0 : 1;
