import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { copyFile, mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const run = promisify(execFile);
const here = dirname(fileURLToPath(import.meta.url));
const modules = join(here, '../../node_modules');
const scriptc = join(modules, '.bin/scriptc');
/** Optional packages of scriptc: npm goes on in silence when it cannot fetch them. */
const HELPERS = ['llvm', 'runtime'].map((part) => `@scriptc/${part}-linux-${process.arch}-gnu`);

// scriptc expects clang. gcc links its objects as well, but refuses clang's -target option.
const LINKER = `#!/bin/sh
drop=
for argument; do
  shift
  if [ -n "$drop" ]; then drop=
  elif [ "$argument" = -target ]; then drop=1
  else set -- "$@" "$argument"
  fi
done
exec "$RELAY_CC" "$@" -static
`;

/** The first C compiler that can link a static program, which also takes a static libc. */
async function findLinker(work) {
  await writeFile(join(work, 'probe.c'), 'int main(void) { return 0; }\n');
  for (const cc of process.env.CC ? [process.env.CC] : ['cc', 'gcc', 'clang']) {
    const links = await run(cc, ['-static', 'probe.c', '-o', 'probe'], { cwd: work }).then(
      () => true,
      () => false,
    );
    if (links) return cc;
  }
  return undefined;
}

function without(reason) {
  console.warn(`Not building the relay: ${reason}. Nodes will run the single-file plugin for every call.`);
  return false;
}

/** Builds the relay as one static executable. False, after saying why, where that cannot be done. */
export async function compileRelay(outFile) {
  if (process.platform !== 'linux' || !['x64', 'arm64'].includes(process.arch)) {
    return without(`it is for Linux on x64 or arm64, and this is ${process.platform} on ${process.arch}`);
  }
  const missing = HELPERS.filter((name) => !existsSync(join(modules, name)));
  if (missing.length > 0)
    return without(`npm did not install ${missing.join(' and ')}, which its compiler needs`);
  const work = await mkdtemp(join(tmpdir(), 'whereabouts-relay-'));
  try {
    const cc = await findLinker(work);
    if (!cc)
      return without('no C linker with a static libc was found (on Debian, install gcc and libc6-dev)');
    const linker = join(work, 'link');
    await writeFile(linker, LINKER, { mode: 0o755 });
    const built = join(work, 'relay');
    const args = [
      'build',
      join(here, 'main.ts'),
      '--ffi',
      join(here, 'ffi.json'),
      '--backend',
      'llvm',
      '--strip',
    ];
    await run(process.execPath, [scriptc, ...args, '-o', built], {
      env: { ...process.env, SCRIPTC_LINKER: linker, SCRIPTC_NO_CACHE: '1', RELAY_CC: cc },
    });
    // A relay that is running cannot be overwritten, only replaced.
    const staged = `${outFile}.${process.pid}.tmp`;
    await mkdir(dirname(outFile), { recursive: true });
    await copyFile(built, staged);
    await rename(staged, outFile);
    return true;
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}
