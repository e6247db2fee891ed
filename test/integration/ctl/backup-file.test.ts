import { createHash } from 'node:crypto';
import {
  existsSync,
  lstatSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  dist,
  freshNamespace,
  type Namespace,
  RESERVATIONS,
  run,
  scratchDir,
  storeFixture,
} from '../../harness/index.ts';
import { G } from './backup-site.ts';
import { ctlFor, runCtl } from './ctl.ts';

let ns: Namespace, text: string;
beforeAll(async () => {
  ns = await freshNamespace();
  await storeFixture(ns, 'upstream');
  text = (await ctlFor(ns).text('backup', '-')).stdout;
});

const newFile = () => join(scratchDir(), 'backup.jsonl');
const linesIn = (backup: string) => backup.trimEnd().split('\n');

/** With the checksum that its lines call for. */
function sealed(lines: string[]) {
  const body = `${lines.join('\n')}\n`;
  return `${body}${JSON.stringify({ sha256: createHash('sha256').update(body).digest('hex') })}\n`;
}

describe.concurrent('backup', () => {
  test('writes a header, the objects and a checksum, for its owner alone', async () => {
    const file = newFile();
    expect(await ctlFor(ns).json('backup', file)).toMatchObject({
      exitCode: 0,
      namespace: ns.name,
      addresses: 5,
      objects: { IPPool: 4, OverlappingRangeIPReservation: 5, NodeSlicePool: 1, AddressHistory: 0 },
    });
    const lines = linesIn(readFileSync(file, 'utf8'));
    expect(JSON.parse(lines[0])).toMatchObject({
      format: 'whereabouts-backup',
      version: 1,
      namespace: ns.name,
    });
    expect(JSON.parse(lines[1]).spec).toEqual((await ns.get('ippools', '10.20.0.0-24')).spec);
    expect(readFileSync(file, 'utf8')).toBe(sealed(lines.slice(0, -1)));
    expect(statSync(file).mode & 0o777).toBe(0o600);
    expect(readdirSync(join(file, '..'))).toEqual(['backup.jsonl']);
  });

  test('replaces a file only when told to, in one step and behind its link', async () => {
    const [file, link] = [newFile(), newFile()];
    writeFileSync(file, 'older');
    symlinkSync(file, link);
    const { ino } = statSync(file);
    expect(await ctlFor(ns).text('backup', link)).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining('add --yes'),
    });
    expect(await ctlFor(ns).json('backup', link, '--dry-run')).toMatchObject({ exitCode: 0, written: false });
    expect(readFileSync(file, 'utf8')).toBe('older');
    expect((await ctlFor(ns).text('backup', link, '--yes')).exitCode).toBe(0);
    expect(readFileSync(file, 'utf8')).toContain('whereabouts-backup');
    expect([lstatSync(link).isSymbolicLink(), statSync(file).ino === ino]).toEqual([true, false]);
  });

  test('writes nothing when a kind may not be read', async () => {
    const rules = [
      {
        apiGroups: [G],
        resources: ['ippools', RESERVATIONS, 'nodeslicepools', 'addresshistories'],
        verbs: ['get', 'list'],
      },
    ];
    const file = newFile();
    const { exitCode, stderr } = await ctlFor(await ns.createServiceAccount({ rules })).text('backup', file);
    expect([exitCode, stderr, existsSync(file)]).toEqual([
      2,
      expect.stringContaining('cannot list addresspools'),
      false,
    ]);
    const clusterRules = [{ apiGroups: [G], resources: ['addresspools'], verbs: ['list'] }];
    expect(
      (await ctlFor(await ns.createServiceAccount({ rules, clusterRules })).text('backup', file)).exitCode,
    ).toBe(0);
  });

  test('fails when the backup cannot be written whole', async () => {
    const failure = (words: string) => ({ exitCode: 2, stderr: expect.stringContaining(words) });
    expect(await ctlFor(ns).text('backup', join(newFile(), 'below'))).toMatchObject(failure('no such file'));
    expect(await ctlFor(ns).text('backup', scratchDir())).toMatchObject(failure('not a regular file'));
    expect(await ctlFor(ns).text('backup', '-', '-o', 'json')).toMatchObject(
      failure('--output has no meaning'),
    );
    const script = 'set -o pipefail; "$0" backup - | true';
    const env = { KUBECONFIG: ns.kubeconfig };
    expect(await run('/bin/bash', ['-c', script, dist('whereaboutsctl')], { env })).toMatchObject(
      failure('EPIPE'),
    );
  });
});

describe.concurrent('restore', () => {
  test.each([
    ['nothing', () => '', 'is empty'],
    ['a manifest', () => 'apiVersion: v1\nkind: List\n', 'is not a backup'],
    ['a compressed backup', () => gzipSync(text), 'not compressed'],
    ['half a header', () => text.slice(0, 40), 'is cut short'],
    ['half a line', () => text.slice(0, -200), 'is cut short'],
    ['no last line', () => `${linesIn(text).slice(0, -1).join('\n')}\n`, 'is cut short'],
    ['a changed byte', () => text.replace('c-web', 'c-wab'), 'checksum does not match'],
    ['a missing line', () => linesIn(text).toSpliced(2, 1).join('\n'), 'checksum does not match'],
    [
      'a later version',
      () => '{"format":"whereabouts-backup","version":2,"release":"9.0.0"}\nanything',
      'format version 2',
    ],
    [
      'a foreign kind',
      () => sealed([linesIn(text)[0], '{"kind":"Secret","metadata":{"name":"a"}}']),
      'line 2: kind',
    ],
  ])('refuses %s, before it looks for a cluster', async (_, content, cause) => {
    const file = newFile();
    writeFileSync(file, content());
    expect(await runCtl(['restore', file, '--yes'])).toEqual({
      exitCode: 2,
      stdout: '',
      stderr: expect.stringContaining(cause),
    });
  });

  test('reads stdin, and goes into another namespace only when that is named', async () => {
    const other = await freshNamespace();
    // The cluster is shared, and its AddressPools are other tests' to keep or delete.
    const input = sealed(
      linesIn(text)
        .slice(0, -1)
        .filter((line) => !line.includes('"kind":"AddressPool"')),
    );
    const restore = (...flags: string[]) =>
      runCtl(['restore', '-', '--yes', ...flags], { env: { KUBECONFIG: other.kubeconfig }, input });
    expect(await restore()).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining(`the backup is of namespace ${ns.name}, not ${other.name}`),
    });
    expect(await other.list('nodeslicepools')).toEqual([]);
    expect((await restore('-n', other.name)).stdout).toContain('Restored 1 record.');
    expect(await other.list('nodeslicepools')).toHaveLength(1);
  });
});
