// Debian's OpenStack, unpacked into the tests' cache. It needs no root, and no package's script or service runs.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { homedir, machine } from 'node:os';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { inParallel } from '../../lib/concurrency.ts';
import { output } from '../harness/processes.ts';
import { fill } from '../harness/tools.ts';
import { configure, SERVICES, type ServiceName } from './config.ts';

const PACKAGES = ['python3-keystone', 'python3-neutron', 'python3-octavia'];
const LAUNCHER = join(import.meta.dirname, 'launch.py');
const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'whereabouts-ts');
const ROOT = join(CACHE, 'openstack-bookworm');

/** Why OpenStack cannot be installed on this machine, if it cannot. */
export function obstacle() {
  const release = existsSync('/etc/os-release') ? readFileSync('/etc/os-release', 'utf8') : '';
  if (/^VERSION_CODENAME=bookworm$/m.test(release)) return undefined;
  const name = /^PRETTY_NAME="?(.*?)"?$/m.exec(release)?.[1] ?? process.platform;
  return `OpenStack is taken from the packages of Debian 12, and this is ${name}`;
}

/** Lists and a package status of its own make apt fetch everything, Python included, whatever the machine has. */
async function unpack(root: string) {
  const apt = `${root}.apt`;
  for (const folder of ['lists', 'archives']) mkdirSync(join(apt, folder, 'partial'), { recursive: true });
  writeFileSync(join(apt, 'status'), '');
  const options = [
    `Dir::State::lists=${apt}/lists`,
    `Dir::State::status=${apt}/status`,
    `Dir::Cache=${apt}`,
    'Debug::NoLocking=1',
    'Acquire::Retries=3',
  ].flatMap((option) => ['-o', option]);
  const aptGet = (...args: string[]) => output('apt-get', ['-qq', ...options, ...args]);
  await aptGet('update');
  await aptGet('install', '--download-only', '--no-install-recommends', ...PACKAGES);
  // The C library has to be the one that belongs to the machine's loader.
  const files = readdirSync(join(apt, 'archives')).filter((name) => /^(?!libc6_).*\.deb$/.test(name));
  mkdirSync(root);
  await inParallel(files, 3, (name) => output('dpkg-deb', ['-x', join(apt, 'archives', name), root]));
}

/** The command that initialises or serves one service, with the files in `state`. */
export function commandOf(action: 'init' | 'serve', service: ServiceName, state: string, port = 0) {
  const libraries = ['usr/lib', 'lib'].map((folder) => join(ROOT, folder, `${machine()}-linux-gnu`));
  return {
    program: join(ROOT, 'usr/bin/python3'),
    args: ['-W', 'ignore', LAUNCHER, action, service, state, String(port)],
    env: { LD_LIBRARY_PATH: libraries.join(':'), PATH: '/usr/bin:/bin', HOME: state, LANG: 'C.UTF-8' },
  };
}

async function initialise(folder: string) {
  const state = `${folder}.state`;
  await configure(state, { keystone: 1, neutron: 1, octavia: 1 });
  mkdirSync(folder);
  await Promise.all(
    SERVICES.map(async (service) => {
      const { program, args, env } = commandOf('init', service, state);
      await output(program, args, { env });
      using database = new DatabaseSync(join(state, `${service}.db`));
      database.prepare('VACUUM INTO ?').run(join(folder, `${service}.db`));
    }),
  );
}

/** Installs what the cache lacks, and gives the folder of the empty databases. */
export async function install(progress: (text: string) => void) {
  if (!existsSync(ROOT)) {
    progress("Unpacking Debian's Keystone, Neutron and Octavia");
    await fill(ROOT, unpack);
  }
  const version = createHash('sha256').update(readFileSync(LAUNCHER)).digest('hex').slice(0, 12);
  const databases = join(ROOT, `databases-${version}`);
  if (!existsSync(databases)) {
    progress('Making their databases');
    await fill(databases, initialise);
  }
  return databases;
}
