import { basename } from 'node:path';
import { Argument, Command, Option } from 'commander';
import type { Address } from '../lib/address/address.ts';
import { LAYOUTS } from '../lib/config/network.ts';
import type { Named } from '../lib/records/names.ts';
import { VERSION } from '../lib/version.ts';
import { asAddress, asName, asNetworkName, asSubject, type Subject } from './arguments.ts';
import { backup, type BackupFlags } from './backup/backup.ts';
import { STANDARD_STREAM } from './backup/file.ts';
import { readBackup, restore, type RestoreFlags } from './backup/restore.ts';
import { check, type CheckFlags } from './check/check.ts';
import { complete, SCRIPTS } from './completion.ts';
import { doctor } from './doctor/doctor.ts';
import { Exit } from './exit.ts';
import { history } from './history/history.ts';
import { asPastTime } from './history/time.ts';
import { whoAt } from './history/who-at.ts';
import { migrate, type MigrateFlags } from './layout/migrate.ts';
import { locateRecords } from './namespace.ts';
import { type Format, FORMATS, Terminal } from './output/terminal.ts';
import { convert } from './pools/convert.ts';
import { listPools, listPoolsOfNetwork } from './pools/list.ts';
import { showPool } from './pools/show.ts';
import { prune, type PruneFlags } from './prune.ts';
import { releaseAddress, type ReleaseFlags } from './release.ts';
import { connect, type Session, type SessionFlags } from './session.ts';
import { validate } from './validate/validate.ts';
import { who } from './who.ts';

type GlobalFlags = SessionFlags & { readonly output?: Format };

/** Unlike a range, a namespace has no dot and no colon. */
const NETWORK_NAME = /^[^.:/]+\//;

const EXIT_HELP = '\nExit status: 0 healthy, 1 problems found or a refusal, 2 could not run.';

export async function runCommandLine(invokedAs: string, args: readonly string[]): Promise<Exit> {
  const name = basename(invokedAs).replace('kubectl-', 'kubectl ');
  let exit: Exit = Exit.healthy;
  const program = new Command(name)
    .description('See and repair the addresses that Whereabouts has handed out.')
    .option('--kubeconfig <file>', 'the kubeconfig, if not $KUBECONFIG or ~/.kube/config')
    .option('--context <name>', 'the context, if not the current one')
    .option('-n, --namespace <name>', "where the pools are, if not the context's namespace (or kube-system)")
    .addOption(new Option('-o, --output <format>', 'the form of the result').choices(FORMATS))
    .version(VERSION, '--version', 'print the version')
    .configureHelp({ showGlobalOptions: true })
    .showHelpAfterError(`See "${name} --help".`)
    .addHelpText('afterAll', EXIT_HELP)
    .exitOverride();

  const command = (word: string, summary: string, examples: string[]) =>
    program
      .command(word)
      .description(summary)
      .addHelpText(
        'after',
        `\nExamples:\n${examples.map((each) => `  ${each.replace('%', name)}`).join('\n')}`,
      );
  const offline = async (work: (terminal: Terminal) => Promise<Exit>): Promise<void> => {
    const terminal = new Terminal(program.opts<GlobalFlags>().output);
    exit = await work(terminal).finally(() => terminal.endProgress());
  };
  const online = (work: (session: Session) => Promise<Exit>) =>
    offline(async (terminal) => {
      const flags = program.opts<GlobalFlags>();
      terminal.progress('Waiting for the API server');
      return work(await locateRecords(await connect(flags, terminal), Boolean(flags.namespace)));
    });

  command('pools', 'show how full each pool and network is, or what a pool holds', [
    '% pools',
    '% pools 10.0.0.0-24 -o wide',
    '% pools shop/storage',
  ])
    .argument('[pool]', "an AddressPool, a pool's name or range, or a network as NAMESPACE/NAME")
    .action((pool?: string) =>
      online((session) => {
        if (!pool) return listPools(session);
        return NETWORK_NAME.test(pool) ? listPoolsOfNetwork(session, pool) : showPool(session, pool);
      }),
    );

  command('who', "show who has an address, or a pod's addresses", [
    '% who 10.0.0.5',
    '% who shop/web-0',
    '% who 10.0.0.5 --at "2h ago"',
  ])
    .argument('<subject>', 'an address, or NAMESPACE/POD', asSubject)
    .option('--at <time>', 'at a time in the past, from the history', (text) => asPastTime(text))
    .action((subject: Subject, { at }: { at?: Date }) =>
      online((session) => (at ? whoAt(session, subject, at) : who(session, subject))),
    );

  command('history', 'show who has had an address, or which addresses a pod has had', [
    '% history 10.0.0.5',
    '% history shop/web-0',
  ])
    .argument('<subject>', 'an address, or NAMESPACE/POD', asSubject)
    .action((subject: Subject) => online((session) => history(session, subject)));

  command('check', 'audit the records against the pods, and repair them', [
    '% check',
    '% check --fix --dry-run',
  ])
    .option('--fix', 'show a plan of repairs, ask, and carry it out')
    .option('-y, --yes', 'with --fix: do not ask')
    .addOption(new Option('--dry-run', 'only show the plan').implies({ fix: true }))
    .action((flags: CheckFlags, self: Command) => {
      if (flags.yes && !flags.fix) self.error('error: --yes has no meaning without --fix');
      return online((session) => check(session, flags));
    });

  command('release', 'free one address', ['% release 10.0.0.5', '% release 10.0.0.5 --pool blue-10.0.0.0-24'])
    .argument('<address>', 'the address to free', asAddress)
    .option('--pool <name>', 'which pool, if several have the address')
    .addOption(
      new Option('--reservation <name>', 'which reservation, for one that has no pool entry').conflicts(
        'pool',
      ),
    )
    .option('--force', 'free it although it may be in use')
    .option('--dry-run', 'only say what would happen')
    .action((address: Address, flags: ReleaseFlags) =>
      online((session) => releaseAddress(session, address, flags)),
    );

  command('migrate', 'move stored addresses to the other layout, while pods run', [
    '% migrate --to address --dry-run',
    '% migrate 10.0.0.0-24 --to ippool --yes',
  ])
    .argument('[pool]', "a pool's name or range, if not all pools")
    .addOption(new Option('--to <layout>', 'the layout to move to').choices(LAYOUTS).makeOptionMandatory())
    .option('--dry-run', 'only show the plan')
    .option('-y, --yes', 'do not ask')
    .action((pool: string | undefined, flags: MigrateFlags) =>
      online((session) => migrate(session, pool, flags)),
    );

  command('prune', 'remove the empty IPPools of deleted networks', [
    '% prune --dry-run',
    '% prune 10.0.0.0-24 --yes',
  ])
    .argument('[pool]', "a pool's name or range, to remove it although its network may exist")
    .option('--dry-run', 'only show the plan')
    .option('-y, --yes', 'do not ask')
    .action((pool: string | undefined, flags: PruneFlags) =>
      online((session) => prune(session, pool, flags)),
    );

  command('backup', 'save all records and pools to one file', [
    '% backup addresses.jsonl',
    '% backup - | gzip >addresses.jsonl.gz',
  ])
    .argument('<file>', 'the file to write; - for stdout')
    .option('--dry-run', 'only count what would be saved')
    .option('-y, --yes', 'replace the file without asking')
    .action((file: string, flags: BackupFlags, self: Command) => {
      if (file === STANDARD_STREAM && program.opts<GlobalFlags>().output)
        self.error('error: --output has no meaning when the backup goes to stdout');
      return online((session) => backup(session, file, flags));
    });

  command('restore', 'merge a backup into the cluster, never over another owner', [
    '% restore addresses.jsonl --dry-run',
    'gunzip <addresses.jsonl.gz | % restore - --yes',
  ])
    .argument('<file>', 'a file that "backup" wrote; - for stdin')
    .option('--all-holds', 'also keep addresses for StatefulSets, claims and Services that do not exist yet')
    .option('--dry-run', 'only show the plan and the conflicts')
    .option('-y, --yes', 'do not ask')
    .action(async (file: string, _flags: unknown, self: Command) => {
      const saved = await readBackup(file);
      return online((session) => restore(session, saved, self.optsWithGlobals<RestoreFlags>()));
    });

  command('convert', "print the AddressPool and the new config for a network's ranges", [
    '% convert shop/storage',
    '% convert shop/storage --name storage | kubectl apply -f -',
  ])
    .argument('<network>', 'a NetworkAttachmentDefinition, as NAMESPACE/NAME', asNetworkName)
    .option('--name <name>', "the pool's name, if not NAMESPACE-NAME", asName)
    .action((network: Named, flags: { name?: string }) =>
      online((session) => convert(session, network, flags)),
    );

  command('validate', 'check network configs and AddressPools, without a cluster', [
    '% validate 10-macvlan.conflist networks.yaml',
    'kubectl get net-attach-def -A -o yaml | % validate -',
  ])
    .argument('<file...>', 'a CNI config, a config list or manifests; - for stdin')
    .option('--flat-file <file>', "a node's whereabouts.conf, to merge as the plugin does")
    .action((files: string[], { flatFile }: { flatFile?: string }) =>
      offline((terminal) => validate(terminal, files, flatFile)),
    );

  command('doctor', 'check the installation, and say how to mend it', ['% doctor']).action(() =>
    online(doctor),
  );

  command('completion', 'print a completion script', ['source <(% completion bash)'])
    .addArgument(new Argument('<shell>', 'what the script is for').choices(Object.keys(SCRIPTS)))
    .action((shell: keyof typeof SCRIPTS) => void process.stdout.write(SCRIPTS[shell]));

  // A half-typed command line would not get through the parser.
  if (args[0] === '__complete') process.stdout.write(await complete(program, args.slice(1)));
  else await program.parseAsync(args, { from: 'user' });
  return exit;
}
