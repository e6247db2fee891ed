import { CommanderError } from 'commander';
import { keepMemorySmall } from '../lib/heap.ts';
import { codeOf, messageOf } from '../lib/unknown.ts';
import { Exit, Refusal } from './exit.ts';
import { runCommandLine } from './program.ts';
import { Terminal } from './output/terminal.ts';

// A reader such as "head" may leave early. The work, which may be a repair, still runs to its end.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error) => {
    if (codeOf(error) !== 'EPIPE') process.exit(Exit.couldNotRun);
  });
}

function explain(error: unknown): Exit {
  // Commander has printed its help or its complaint already.
  if (error instanceof CommanderError) return error.exitCode === 0 ? Exit.healthy : Exit.couldNotRun;
  new Terminal().error(messageOf(error), error instanceof Refusal ? error.choices : []);
  return error instanceof Refusal ? Exit.problems : Exit.couldNotRun;
}

keepMemorySmall();
void runCommandLine(process.argv0, process.argv.slice(2))
  .catch(explain)
  // After a failure, other requests may still be retrying. Nobody waits for them.
  .then((code) => process.stdout.write('', () => process.stderr.write('', () => process.exit(code))));
