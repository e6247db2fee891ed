import { dirname, join } from 'node:path';
import { POINTER_FILE } from '../lib/cni/node-files.ts';
import { ABOUT, createPlugin } from '../lib/plugin/plugin.ts';
import { VERSION } from '../lib/version.ts';
import { appendToLog, hostname, readLine, readStdin, writeAll } from './process-io.ts';

const HELP = `${ABOUT}
Usage: whereabouts [--version | --help]

Gives pods cluster-wide addresses. A container runtime runs it, with CNI_COMMAND and the other CNI variables in the
environment and the network config on standard input. Select it with "ipam": {"type": "whereabouts", ...}.

Options:
  --version  print the version
  --help     print this text
`;

async function main(): Promise<number> {
  const { env, argv, execPath } = process;
  if (!env.CNI_COMMAND && argv.slice(2).some((flag) => ['--version', '--help', '-h'].includes(flag))) {
    writeAll(1, argv.includes('--version') ? `${VERSION}\n` : HELP);
    return 0;
  }
  const installedDir = readLine(join(dirname(execPath), POINTER_FILE));
  const plugin = createPlugin({ installedDir, localPath: (path) => path, hostname });
  const reply = await plugin.handle({ env, stdin: env.CNI_COMMAND ? readStdin() : '' });
  if (reply.log) appendToLog(reply.log.path, reply.log.text);
  writeAll(2, reply.stderr);
  writeAll(1, reply.stdout);
  return reply.exitCode;
}

// Exiting at once spares the wait for connections to close.
void main().then((exitCode) => process.exit(exitCode));
