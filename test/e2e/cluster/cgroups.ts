import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const ROOT = '/sys/fs/cgroup';

export const hasCgroupV1 = () => existsSync(join(ROOT, 'memory', 'tasks'));

/** A child called `name` of this process's cgroup, in each hierarchy. */
export function cgroupPaths(name: string): string[] {
  return readFileSync('/proc/self/cgroup', 'utf8')
    .trim()
    .split('\n')
    .map((line) => line.split(':'))
    .map(([, controllers, path]) => join(ROOT, controllers.replace('name=', '') || 'unified', path))
    .filter((own) => existsSync(own))
    .map((own) => join(own, name));
}

export function createCgroup(path: string) {
  mkdirSync(path);
  // A cpuset starts empty, and admits no process until it is filled.
  for (const file of ['cpuset.cpus', 'cpuset.mems']) {
    const inherited = join(dirname(path), file);
    if (existsSync(inherited)) writeFileSync(join(path, file), readFileSync(inherited));
  }
  // By default a whole node would weigh as much as one thread, and starve on a busy machine.
  if (existsSync(join(path, 'cpu.shares'))) writeFileSync(join(path, 'cpu.shares'), '4096');
}

export function removeCgroup(path: string) {
  if (!existsSync(path)) return;
  for (const entry of readdirSync(path, { withFileTypes: true })) {
    if (entry.isDirectory()) removeCgroup(join(path, entry.name));
  }
  rmdirSync(path);
}
