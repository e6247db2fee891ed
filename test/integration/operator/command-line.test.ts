import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { describe, expect, test } from 'vitest';
import { VERSION } from '../../../lib/version.ts';
import { dist, freshNamespace, run } from '../../harness/index.ts';
import { tableRows } from '../../harness/manual.ts';

const operator = (args: string[], env = {}) => run(dist('whereabouts-operator'), args, { env });
const controller = (args: string[], env = {}) => operator(['controller', '--namespace=a', ...args], env);

describe.concurrent("the operator's command line", () => {
  test('has the flags and defaults that the manual lists', async () => {
    const { stdout } = await operator(['controller', '--help']);
    const real = stdout
      .split(/^ {2}(?=-)/m)
      .filter((text) => text.startsWith('--'))
      .map((text) => [text.split(/\s/)[0], /default:\s+"?([^")]+)/.exec(text)?.[1] ?? '']);
    expect(real.length).toBeGreaterThan(20);
    expect(
      tableRows('docs/reference/operator.md', /^--\w/).map(([flag, fallback]) => [flag, fallback]),
    ).toEqual(real);
  });

  test('tells its version', async () => {
    expect(await operator(['--version'])).toMatchObject({ exitCode: 0, stdout: `${VERSION}\n` });
  });

  test.for([
    ['--reconcile-interval=30', 'such as 30s'],
    ['--leader-elect=maybe', 'true or false'],
    ['--metrics-bind-address=localhost', 'host:port'],
    ['--webhook-port=70000', 'from 0 to 65535'],
    ['--service-cidr=10.96.0.0/12,10.0.0.1', 'CIDRs separated by commas'],
    ['--webhook-secret-name=My_Secret', 'a Kubernetes name'],
    ['--leader-elect-renew-deadline=15s', 'must exceed'],
    ['--log-levle=info', 'unknown option'],
  ])('refuses %s, and says what it expects', async ([flag, words]) => {
    const { exitCode, stderr } = await controller([flag]);
    expect(exitCode).toBe(1);
    expect(stderr).toContain(flag.split('=')[0]);
    expect(stderr).toContain(words);
  });

  test.for([
    [{}, 'no credentials: set KUBECONFIG'],
    [{ KUBECONFIG: '/no/such/kubeconfig' }, 'cannot use KUBECONFIG /no/such/kubeconfig'],
  ] as const)('exits 1 without usable credentials (%j)', async ([env, words]) => {
    expect(await controller([], env)).toMatchObject({ exitCode: 1, stdout: expect.stringContaining(words) });
  });

  test('exits 1 when a port is taken, and names the flag', async () => {
    await using taken = createServer().listen(0, '127.0.0.1');
    await once(taken, 'listening');
    const address = `--metrics-bind-address=127.0.0.1:${(taken.address() as AddressInfo).port}`;
    const { exitCode, stdout } = await controller([address], {
      KUBECONFIG: (await freshNamespace()).kubeconfig,
    });
    expect(exitCode).toBe(1);
    expect(stdout).toMatch(/EADDRINUSE.*change --metrics-bind-address/);
  });
});
