import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const ROOT = '/sys/fs/cgroup';
/** What kubelet needs for pods' requests and limits. */
const CONTROLLERS = ['cpu', 'memory', 'pids'];
/** Four times the default, in v1 and in v2. By default a whole node weighs as much as one thread, and starves. */
const WEIGHTS = { 'cpu.shares': '4096', 'cpu.weight': '400' };

const hasCgroupV1 = () => existsSync(join(ROOT, 'memory', 'tasks'));

/** Why nodes can have no cgroups here, if that is so. The machine's own cgroups are never changed to allow it. */
export function cgroupObstacle() {
  if (hasCgroupV1()) return undefined;
  const file = join(ROOT, 'cgroup.subtree_control');
  if (!existsSync(file)) return `no cgroups are mounted on ${ROOT}`;
  const enabled = readFileSync(file, 'utf8').split(/\s/);
  const missing = CONTROLLERS.filter((controller) => !enabled.includes(controller));
  if (missing.length === 0) return undefined;
  return `${file} lacks ${missing.join(', ')} (with systemd, run it under "systemd-run --scope -p Delegate=yes")`;
}

/** Where the cgroup called `name` goes: in v1, below this process's own in each hierarchy. */
export function cgroupPaths(name: string): string[] {
  // In v2 a cgroup that holds a process, as ours does, can give its children no controllers. Only the root can.
  if (!hasCgroupV1()) return [join(ROOT, name)];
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
  // In v1 a cpuset starts empty, and admits no process until it is filled.
  for (const file of ['cpuset.cpus', 'cpuset.mems']) {
    const inherited = join(dirname(path), file);
    if (hasCgroupV1() && existsSync(inherited)) writeFileSync(join(path, file), readFileSync(inherited));
  }
  for (const [file, weight] of Object.entries(WEIGHTS)) {
    if (existsSync(join(path, file))) writeFileSync(join(path, file), weight);
  }
}

export function removeCgroup(path: string) {
  if (!existsSync(path)) return;
  for (const entry of readdirSync(path, { withFileTypes: true })) {
    if (entry.isDirectory()) removeCgroup(join(path, entry.name));
  }
  rmdirSync(path);
}
