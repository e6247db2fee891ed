/** The single file's input and output, on bare descriptors: Node.js's streams take milliseconds to load. */
import { closeSync, constants, openSync, readFileSync, readSync, writeSync } from 'node:fs';
import { hostname as kernelHostname } from 'node:os';
import { LIMITS } from '../lib/config/limits.ts';
import { codeOf, messageOf } from '../lib/unknown.ts';

/** Repeats a call on a descriptor that the parent left non-blocking. Undefined when it is closed or broken. */
function blocking(transfer: () => number): number | undefined {
  for (;;) {
    try {
      return transfer();
    } catch (error) {
      if (codeOf(error) !== 'EAGAIN') return undefined;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    }
  }
}

/** Stops just past the limit of a config, which the parser then refuses. */
export function readStdin(): string {
  const buffer = Buffer.allocUnsafe(LIMITS.bytes + 4);
  let length = 0;
  while (length < buffer.length) {
    const count = blocking(() => readSync(0, buffer, length, buffer.length - length, null));
    if (!count) break;
    length += count;
  }
  return buffer.toString('utf8', 0, length);
}

export function writeAll(descriptor: number, text: string): void {
  const bytes = Buffer.from(text);
  for (let done = 0; done < bytes.length;)
    done += blocking(() => writeSync(descriptor, bytes, done)) ?? Infinity;
}

export function appendToLog(path: string, text: string): void {
  const { O_WRONLY, O_APPEND, O_CREAT, O_NOFOLLOW, O_NONBLOCK } = constants;
  try {
    const descriptor = openSync(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK, 0o640);
    writeAll(descriptor, text);
    closeSync(descriptor);
  } catch (error) {
    writeAll(2, `log_file is ignored: ${messageOf(error)}\n`);
  }
}

/** Undefined when the file is missing, unreadable or blank. */
export function readLine(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8').trim() || undefined;
  } catch {
    return undefined;
  }
}

export const hostname = (): string => readLine('/etc/hostname') ?? kernelHostname();
