import {
  close,
  O_APPEND,
  O_CREAT,
  O_NOFOLLOW,
  O_NONBLOCK,
  O_RDONLY,
  O_WRONLY,
  open,
  readSome,
  writeAll,
} from './libc.ts';

/** Reads to the end, or until more than the limit has come. Undefined after an error. */
export function readToEnd(fd: number, limitBytes: number): Buffer | undefined {
  const chunks: Buffer[] = [];
  let size = 0;
  while (size <= limitBytes) {
    const chunk = readSome(fd);
    if (chunk === undefined) return undefined;
    if (chunk.length === 0) break;
    chunks.push(chunk);
    size += chunk.length;
  }
  return Buffer.concat(chunks);
}

/** The file's trimmed text; empty when it cannot be read. */
export function readSmallFile(file: string): string {
  const fd = open(file, O_RDONLY, 0);
  if (fd < 0) return '';
  const bytes = readToEnd(fd, 4096);
  close(fd);
  return bytes === undefined ? '' : bytes.toString('utf8').trim();
}

/** The absolute path that the file holds, if it exists and holds one. */
export function readPointer(file: string): string | undefined {
  const path = readSmallFile(file);
  return path.startsWith('/') ? path : undefined;
}

/** Whether the text was appended. O_NONBLOCK keeps a pipe with no reader from holding up the call. */
export function appendLog(path: string, text: string): boolean {
  if (!path.startsWith('/') || path.includes('\0')) return false;
  const fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK, 0o640);
  if (fd < 0) return false;
  const written = writeAll(fd, Buffer.from(text));
  close(fd);
  return written;
}
