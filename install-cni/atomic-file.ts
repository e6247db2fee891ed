/** Files that a CNI call may read or execute at any moment: it finds the old one or the new one, whole. */
import { randomBytes } from 'node:crypto';
import { link, lstat, open, readdir, readFile, rename, rm, stat, type FileHandle } from 'node:fs/promises';
import { dirname, join } from 'node:path';

const CHUNK_BYTES = 256 * 1024;
const EXECUTABLE = 0o755;
const TEMPORARY = /^\.wb-[0-9a-f]{6}$/;
const ABANDONED_AFTER_MS = 60_000;

/** Random, since two installers in different containers can have the same process ID. */
export const temporaryName = (): string => `.wb-${randomBytes(3).toString('hex')}`;

async function withFile<T>(path: string, flags: string, use: (file: FileHandle) => Promise<T>): Promise<T> {
  const file = await open(path, flags, 0o600);
  try {
    return await use(file);
  } finally {
    await file.close();
  }
}

async function replace(path: string, make: (temporary: string) => Promise<void>): Promise<void> {
  const temporary = join(dirname(path), temporaryName());
  try {
    await make(temporary);
    await rename(temporary, path);
  } finally {
    await rm(temporary, { force: true });
  }
  await withFile(dirname(path), 'r', (directory) => directory.sync());
}

const replaceContent = (path: string, mode: number, fill: (file: FileHandle) => Promise<void>) =>
  replace(path, (temporary) =>
    withFile(temporary, 'wx', async (file) => {
      await fill(file);
      await file.chmod(mode);
      await file.sync();
    }),
  );

/** Whether the file had to be written. */
export async function putFile(path: string, content: string | Buffer, mode: number): Promise<boolean> {
  const current = await Promise.all([readFile(path), stat(path)]).catch(() => undefined);
  if (current?.[0].equals(Buffer.from(content)) && (current[1].mode & 0o777) === mode) return false;
  await replaceContent(path, mode, (file) => file.writeFile(content));
  return true;
}

/** Through one buffer, so that a binary of any size costs no memory. */
async function* chunksOf(file: FileHandle): AsyncGenerator<Buffer> {
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
  for (;;) {
    const { bytesRead } = await file.read(buffer, 0, CHUNK_BYTES);
    if (bytesRead === 0) return;
    yield buffer.subarray(0, bytesRead);
  }
}

async function isInstalled(source: FileHandle, target: FileHandle): Promise<boolean> {
  const [wanted, found] = await Promise.all([source.stat(), target.stat()]);
  if (wanted.size !== found.size || (found.mode & 0o777) !== EXECUTABLE) return false;
  if (wanted.dev === found.dev && wanted.ino === found.ino) return true;
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
  for await (const chunk of chunksOf(source)) {
    const { bytesRead } = await target.read(buffer, 0, chunk.length);
    if (!chunk.equals(buffer.subarray(0, bytesRead))) return false;
  }
  return true;
}

const isCopyOf = (source: string, target: string): Promise<boolean> =>
  withFile(source, 'r', (from) => withFile(target, 'r', (to) => isInstalled(from, to))).catch(() => false);

/** Whether the executable had to be copied. */
export async function putExecutable(source: string, target: string): Promise<boolean> {
  if (await isCopyOf(source, target)) return false;
  // Not copyFile: run by root, it gives the copy to the source's owner, who could then replace the plugin.
  await withFile(source, 'r', (from) =>
    replaceContent(target, EXECUTABLE, async (to) => {
      for await (const chunk of chunksOf(from)) await to.writeFile(chunk);
    }),
  );
  return true;
}

/** A second name for an installed executable, or a copy where the file system has no hard links. */
export async function linkExecutable(source: string, target: string): Promise<boolean> {
  if (await isCopyOf(source, target)) return false;
  return replace(target, (temporary) => link(source, temporary)).then(
    () => true,
    () => putExecutable(source, target),
  );
}

/** Removes what a killed installer left half written, and spares what a running one is writing. */
export async function removeAbandoned(dir: string): Promise<void> {
  for (const name of (await readdir(dir)).filter((entry) => TEMPORARY.test(entry))) {
    const found = await lstat(join(dir, name)).catch(() => undefined);
    if (found && Date.now() - found.mtimeMs > ABANDONED_AFTER_MS) await rm(join(dir, name), { force: true });
  }
}
