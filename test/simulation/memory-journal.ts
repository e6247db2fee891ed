import type { JournalFiles } from '../../lib/ipam/journal/files.ts';

/** A node's journal folder. A run is shorter than the time for which a retired journal is kept. */
export function memoryJournal(): JournalFiles {
  const [current, retired, links] = [0, 1, 2].map(() => new Map<string, string>());
  return {
    append: (name, line) => Boolean(current.set(name, `${current.get(name) ?? ''}\n${line}`)),
    read: (name) => current.get(name),
    retire(name) {
      if (current.has(name)) retired.set(name, current.get(name)!);
      current.delete(name);
    },
    readRetired: (name) => retired.get(name),
    discard: (name) => void current.delete(name),
    names: () => [...current.keys()],
    link: (alias, name) => void links.set(alias, name),
    linked: (alias) => links.get(alias),
    unlink: (alias) => void links.delete(alias),
    boot: () => 'first',
  };
}
