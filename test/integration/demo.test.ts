import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Daemon, eventually, findTool, output, ROOT, scratchDir } from '../harness/index.ts';

function startDemo(args: string[], env = {}) {
  const TMPDIR = scratchDir();
  const demo = new Daemon(process.execPath, [join(ROOT, 'test/demo/main.ts'), ...args], {
    ...process.env,
    TMPDIR,
    ...env,
  });
  const children = () => readFileSync(`/proc/${demo.pid}/task/${demo.pid}/children`, 'utf8').split(' ');
  const servers = () =>
    children().filter(
      (pid) =>
        pid &&
        /etcd|kube-apiserver|install-cni|operator/.test(
          readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0')[0],
        ),
    );
  return { demo, servers, leftovers: () => readdirSync(TMPDIR) };
}

const isAlive = (pid: string) => readdirSync('/proc').includes(pid);

test('where namespaces are refused, --keep still hands out addresses and stays up until Ctrl-C', async () => {
  const refusing = scratchDir();
  const script = '#!/bin/sh\necho "unshare failed: Operation not permitted" >&2; exit 1\n';
  writeFileSync(join(refusing, 'unshare'), script, { mode: 0o755 });
  const { demo, servers, leftovers } = startDemo(['--keep'], { PATH: `${refusing}:${process.env.PATH}` });
  await demo.until(() => demo.output.includes('KUBECONFIG='));

  expect(demo.output).toContain(
    'Network namespaces are not allowed here (unshare failed: Operation not permitted)',
  );
  expect(demo.output).toMatch(/demo +192.0.2.10-192.0.2.19\/24 +4 +6 +True/);
  const [, address] = /pod-4 on node-b: (192\.0\.2\.1\d)\/24/.exec(demo.output)!;
  const [, kubeconfig] = /KUBECONFIG=(\S+)/.exec(demo.output)!;
  const args = ['--kubeconfig', kubeconfig, '--cache-dir', scratchDir(), 'get', 'orip', address];
  expect(await output(await findTool('kubectl'), args)).toContain('demo/pod-4');

  const pids = servers();
  expect(pids).toHaveLength(5);
  expect(await demo.stop('SIGINT')).toBe(0);
  expect(pids.filter(isAlive)).toEqual([]);
  expect(leftovers()).toEqual([]);
});

test('Ctrl-C while the servers start leaves nothing behind', async () => {
  const { demo, servers, leftovers } = startDemo([]);
  await demo.until(() => demo.output.includes('Starting etcd'));
  await eventually(() => servers().length === 2);

  const pids = servers();
  expect(await demo.stop('SIGINT')).toBe(130);
  expect(pids.filter(isAlive)).toEqual([]);
  expect(leftovers()).toEqual([]);
  expect(demo.output).not.toContain('failed');
});
