import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { open, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { codeOf, messageOf } from '../../lib/unknown.ts';

/** In place of a file: stdout, or stdin. */
export const STANDARD_STREAM = '-';

/** About half a million addresses, and just less than the longest string. */
const LIMIT_BYTES = 500_000_000;
const TOO_LARGE = `a backup is at most ${LIMIT_BYTES / 1e6} MB`;

export async function readText(file: string): Promise<string> {
  const source: AsyncIterable<Buffer> = file === STANDARD_STREAM ? process.stdin : createReadStream(file);
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of source) {
      if ((bytes += chunk.length) > LIMIT_BYTES) throw new Error(TOO_LARGE);
      chunks.push(chunk);
    }
  } catch (error) {
    throw new Error(`cannot read ${file}: ${messageOf(error)}`, { cause: error });
  }
  return Buffer.concat(chunks).toString();
}

/** The file that a write to this name would replace, behind any link. */
export async function existingFile(file: string): Promise<string | undefined> {
  try {
    if (!(await stat(file)).isFile()) throw new Error('it is not a regular file (name one, or - for stdout)');
    return await realpath(file);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw new Error(`cannot write ${file}: ${messageOf(error)}`, { cause: error });
  }
}

export async function writeText(file: string, text: string): Promise<void> {
  try {
    if (Buffer.byteLength(text) > LIMIT_BYTES) throw new Error(TOO_LARGE);
    await (file === STANDARD_STREAM ? print(text) : replace(file, text));
  } catch (error) {
    throw new Error(`cannot write ${file}: ${messageOf(error)}`, { cause: error });
  }
}

/** Unlike other output, a backup that its reader did not take whole is a failure. */
const print = (text: string) =>
  new Promise<void>((resolve, reject) => {
    process.stdout.write(text, (error) => (error ? reject(error) : resolve()));
  });

/** After a crash the name has the old content or the new. */
async function replace(file: string, text: string): Promise<void> {
  const temporary = join(dirname(file), `.whereabouts-backup-${randomUUID()}`);
  try {
    await writeFile(temporary, text, { flag: 'wx', mode: 0o600, flush: true });
    await rename(temporary, file);
  } finally {
    await rm(temporary, { force: true });
  }
  const folder = await open(dirname(file));
  await folder.sync().finally(() => folder.close());
}
