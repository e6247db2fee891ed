import { readSmallFile } from './files.ts';

/** The memory limit of this process's cgroup, v1 or v2; Infinity where there is none or it cannot be read. */
export function memoryLimitBytes(): number {
  for (const line of readSmallFile('/proc/self/cgroup').split('\n')) {
    const path = line.slice(line.indexOf('/'));
    let limit = 0;
    if (line.includes(':memory:')) limit = numberIn(`/sys/fs/cgroup/memory${path}/memory.limit_in_bytes`);
    if (line.startsWith('0::')) limit = numberIn(`/sys/fs/cgroup${path}/memory.max`);
    if (limit > 0) return limit;
  }
  return Infinity;
}

const numberIn = (file: string): number => Number(readSmallFile(file));
