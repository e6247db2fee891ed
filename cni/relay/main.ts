/** The relay: hands one CNI call to the node agent, or to the single-file plugin when there is none. */
import type { Reply } from '../../lib/cni/call.ts';
import { callFrame, encodeFrame, MAX_FRAME_BYTES } from '../../lib/cni/frame.ts';
import { DIRECT_FILE, POINTER_FILE } from '../../lib/cni/node-files.ts';
import { VERSION } from '../../lib/version.ts';
import { appendLog, readPointer, readToEnd } from './files.ts';
import { exec, exit, writeAll } from './libc.ts';
import { deliver } from './route.ts';

// The codes of lib/cni/error.ts.
const IO_FAILURE = 5;
const TRY_LATER = 11;
// Longer than the agent's own deadline, so that a slow API server is reported by the agent, with its cause.
const DEFAULT_TIMEOUT_MS = 60_000;

const HELP = `Usage: whereabouts-relay [--version | --help]

Hands a CNI call to the node agent, or to ${DIRECT_FILE} beside it. install-cni puts it on a node as "whereabouts".
`;

function cniVersionOf(stdin: string): string {
  try {
    // In scriptc a cast is checked, and throws.
    const config = JSON.parse(stdin.trim()) as { cniVersion?: string };
    return config.cniVersion ?? '0.1.0';
  } catch {
    return '0.1.0';
  }
}

function failure(code: number, msg: string, stdin: string): Reply {
  const stdout = `${JSON.stringify({ cniVersion: cniVersionOf(stdin), code, msg })}\n`;
  return { exitCode: 1, stdout, stderr: '' };
}

function answer(): Reply {
  const binDir = process.execPath.slice(0, process.execPath.lastIndexOf('/'));
  const directPath = `${binDir}/${DIRECT_FILE}`;
  // Without a command this is a person at a terminal, whose input must not be waited for.
  const byHand = (process.env.CNI_COMMAND ?? '') === '';
  if (byHand) {
    const args = process.argv.slice(2);
    exec(directPath, args);
    if (args.includes('--version')) return { exitCode: 0, stdout: `${VERSION}\n`, stderr: '' };
    if (args.includes('--help')) return { exitCode: 0, stdout: HELP, stderr: '' };
  }

  const input = byHand ? Buffer.alloc(0) : readToEnd(0, MAX_FRAME_BYTES);
  if (input === undefined) return failure(IO_FAILURE, 'cannot read the config from standard input', '');
  const stdin = input.toString('utf8');
  const timeoutMs = Number(process.env.WHEREABOUTS_RELAY_TIMEOUT_MS ?? '');
  const route = {
    installedDir: readPointer(`${binDir}/${POINTER_FILE}`),
    directPath,
    timeoutMs: timeoutMs > 0 ? timeoutMs : DEFAULT_TIMEOUT_MS,
  };
  const delivered = deliver(route, encodeFrame(callFrame({ env: { ...process.env }, stdin })), input);
  return typeof delivered === 'string' ? failure(TRY_LATER, delivered, stdin) : delivered;
}

const reply = answer();
let stderr = reply.stderr;
if (reply.log !== undefined && !appendLog(reply.log.path, reply.log.text)) {
  stderr += `cannot append to log_file ${JSON.stringify(reply.log.path)}: expected an absolute path that is writable and not a symlink\n`;
}
writeAll(2, Buffer.from(stderr));
exit(writeAll(1, Buffer.from(reply.stdout)) ? reply.exitCode : 1);
