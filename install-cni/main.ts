import { Command } from 'commander';
import { createLogger } from '../lib/log.ts';
import { codeOf, messageOf } from '../lib/unknown.ts';
import { VERSION } from '../lib/version.ts';
import { livenessProblems, readinessProblems } from './check.ts';
import { readSettings, VARIABLES } from './settings.ts';

const NOT_WRITABLE = new Set(['EACCES', 'EPERM', 'EROFS']);
const NOT_WRITABLE_REMEDY =
  ' (the directory must be mounted writable and belong to root, or the container needs the DAC_OVERRIDE capability)';

async function run(): Promise<void> {
  const log = createLogger('install-cni');
  const stopped = new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
  try {
    const settings = readSettings(process.env);
    // Loaded here so that a probe does not pay for the allocator.
    const { install } = await import('./install.ts');
    await install(settings, stopped, log);
    // Connections to the API server would keep the process alive.
    process.exit(0);
  } catch (error) {
    log.error(messageOf(error) + (NOT_WRITABLE.has(codeOf(error) ?? '') ? NOT_WRITABLE_REMEDY : ''));
    process.exit(1);
  }
}

async function check({ ready }: { ready?: true }): Promise<void> {
  const problems = await (ready ? readinessProblems : livenessProblems)(readSettings(process.env));
  if (problems.length > 0) throw new Error(problems.join('\n'));
  console.log('ok');
}

const variables = Object.entries(VARIABLES).map(([name, meaning]) => `  ${name.padEnd(29)}${meaning}`);
const program = new Command('install-cni')
  .description(
    'Install the Whereabouts plugin on this node, keep its credentials fresh and run the node agent.',
  )
  .version(VERSION)
  .addHelpText('after', `\nEnvironment:\n${variables.join('\n')}`)
  .action(run);
program
  .command('check')
  .description('exit 0 if the files are in place and the agent answers')
  .option('--ready', 'and only if this installer can use the API server and write its files')
  .action(check);
program.parseAsync().catch((error: unknown) => {
  console.error(messageOf(error));
  process.exitCode = 1;
});
