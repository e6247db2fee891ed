import type { Reply } from '../../lib/cni/call.ts';
import { MAX_FRAME_BYTES } from '../../lib/cni/frame.ts';
import { readToEnd } from './files.ts';
import {
  memoryFile,
  O_CREAT,
  O_NOFOLLOW,
  O_WRONLY,
  open,
  rewind,
  runBound,
  tryLockByte,
  writeAll,
} from './libc.ts';
import { memoryLimitBytes } from './memory-limit.ts';

const MOST_SLOTS = 4;
const BYTES_PER_SLOT = 64 * 1024 * 1024;
const SLOTS_FILE = 'direct.lock';

/**
 * Each single-file plugin is a Node.js process, and whoever calls the relay pays for its memory.
 * Multus's daemon is given 50Mi, and four at once get it killed.
 */
export const slotCount = (): number =>
  Math.max(1, Math.min(MOST_SLOTS, Math.floor(memoryLimitBytes() / BYTES_PER_SLOT)));

/** The file whose first bytes are the slots, or -1. The kernel frees the slot of a killed relay. */
export const openSlots = (dir: string): number =>
  open(`${dir}/${SLOTS_FILE}`, O_WRONLY | O_CREAT | O_NOFOLLOW, 0o600);

/** Whether a plugin may start now. A node that cannot keep the file still serves, without the limit. */
export function takeSlot(slots: number, count: number): boolean {
  if (slots < 0) return true;
  for (let slot = 0; slot < count; slot++) {
    if (tryLockByte(slots, slot)) return true;
  }
  return false;
}

/**
 * The single-file plugin's answer. A failure with empty output is not one of its own: the host could
 * not load it, or it was killed. Its standard error is the relay's.
 */
export function runDirect(path: string, stdin: Buffer): Reply {
  const input = memoryFile();
  const output = memoryFile();
  if (output < 0 || input < 0 || !writeAll(input, stdin)) return { exitCode: 1, stdout: '', stderr: '' };
  rewind(input);
  const exitCode = runBound(path, input, output);
  rewind(output);
  const stdout = readToEnd(output, MAX_FRAME_BYTES);
  const killed = exitCode > 128;
  return { exitCode, stdout: stdout === undefined || killed ? '' : stdout.toString('utf8'), stderr: '' };
}
