import { expect, test } from 'vitest';
import lock from '../../package-lock.json' with { type: 'json' };

const entries = Object.entries(lock.packages).filter(([path]) => path !== '');

test('the lock file names no registry', () => {
  expect(entries.filter(([, entry]) => 'resolved' in entry)).toEqual([]);
});

test("only scriptc's optional packages for other platforms than Linux on x64 lack a hash", () => {
  const unhashed = entries.filter(([, entry]) => !('integrity' in entry)).map(([path]) => path);
  const known = /^node_modules\/@scriptc\/(llvm|runtime)-(darwin|win32|linux-arm64)-/;
  expect(unhashed.filter((path) => !known.test(path))).toEqual([]);
});
