import type { NoteFiles } from '../../lib/ipam/note-files.ts';

/** A node's folder of notes. A run is shorter than the time for which a retired note is kept. */
export function memoryNotes(): NoteFiles {
  const [current, retired] = [new Map<string, string>(), new Map<string, string>()];
  return {
    append: (name, line) => Boolean(current.set(name, `${current.get(name) ?? ''}\n${line}`)),
    read: (name) => current.get(name),
    retire(name) {
      if (current.has(name)) retired.set(name, current.get(name)!);
      current.delete(name);
    },
    readRetired: (name) => retired.get(name),
    names: () => [...current.keys()],
  };
}
