import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { beforeAll, describe, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import {
  AccountFolder,
  dist,
  eventually,
  freePort,
  freshNamespace,
  type Json,
  type Namespace,
  output,
  ROOT,
  scratchDir,
  writeKubeconfig,
} from '../../harness/index.ts';
import { ctlFor, onTerminal, runCtl, storePool } from './ctl.ts';

const HOSTILE = 'a/b\u001b[2J\u009b31m\u202e\nc';
const POOL = 'a-network-with-a-long-name-10.70.0.0-24';

let ns: Namespace;
beforeAll(async () => {
  ns = await freshNamespace();
  await storePool(ns, POOL, '10.70.0.0/24', { 1: { id: 'c', podref: HOSTILE, ifname: '1:2:3' } });
});

function save(folder: string, name: string, content: Json, mode = 0o600) {
  writeFileSync(join(folder, name), typeof content === 'string' ? content : stringify(content), { mode });
  return join(folder, name);
}

const listed = { exitCode: 0, stdout: expect.stringContaining(POOL) };

describe.concurrent("kubectl's habits", () => {
  test('--kubeconfig wins over KUBECONFIG, and that over the home directory', async () => {
    const HOME = scratchDir();
    mkdirSync(join(HOME, '.kube'));
    save(HOME, '.kube/config', readFileSync(ns.kubeconfig, 'utf8'));
    const KUBECONFIG = (await freshNamespace()).kubeconfig;
    expect(await runCtl(['pools'], { env: { HOME } })).toMatchObject(listed);
    expect(await runCtl(['pools'], { env: { HOME, KUBECONFIG } })).toMatchObject({ exitCode: 0, stdout: '' });
    expect(await runCtl(['pools', '--kubeconfig', ns.kubeconfig], { env: { KUBECONFIG } })).toMatchObject(
      listed,
    );
  });

  test('the files of KUBECONFIG are merged, the first entry of a name counts, and paths are relative to each', async () => {
    const [one, two] = [scratchDir(), scratchDir()];
    const context = (name: string, namespace: string) => ({
      name,
      context: { cluster: 'c', user: 'u', namespace },
    });
    save(one, 'token', `${ns.access.token}\n`);
    save(two, 'ca.crt', ns.access.ca);
    const files = [
      join(one, 'absent'),
      save(one, 'empty', ''),
      save(one, 'config', {
        users: [{ name: 'u', user: { tokenFile: 'token' } }],
        contexts: [context('right', ns.name)],
      }),
      save(two, 'config', {
        'current-context': 'wrong',
        clusters: [{ name: 'c', cluster: { server: ns.access.server, 'certificate-authority': 'ca.crt' } }],
        users: [{ name: 'u', user: { token: 'shadowed' } }],
        contexts: [context('wrong', 'nowhere'), context('right', 'shadowed')],
      }),
    ];
    const env = { KUBECONFIG: files.join(':') };
    expect(await runCtl(['--context', 'right', 'pools'], { env })).toMatchObject(listed);
    expect(await runCtl(['pools', '-n', ns.name], { env })).toMatchObject(listed);
    expect(await runCtl(['pools', '--context', 'typo'], { env })).toMatchObject({
      exitCode: 2,
      stderr: expect.stringMatching(/no context named "typo".*right, wrong/),
    });
  });

  test('a context without a namespace means kube-system', async () => {
    const { stdout } = await runCtl(['pools', '-o', 'json', '--kubeconfig', writeKubeconfig(ns.access)]);
    expect(JSON.parse(stdout).namespace).toBe('kube-system');
  });

  test('an empty answer says where pools are', async () => {
    const { kubeconfig } = await freshNamespace();
    const { stdout, stderr } = await runCtl(['pools', '-o', 'json', '--kubeconfig', kubeconfig]);
    expect(JSON.parse(stdout).pools).toEqual([]);
    expect(stderr).toMatch(/has no pools\. There are some in .*-n/);
  });

  test('an exec plugin is found beside the kubeconfig, told its API version, and run once', async () => {
    const apiVersion = 'client.authentication.k8s.io/v1';
    const kubeconfig = writeKubeconfig(ns.access, {
      namespace: ns.name,
      user: { exec: { apiVersion, command: './login' } },
    });
    const folder = join(kubeconfig, '..');
    const reply = JSON.stringify({ apiVersion, kind: 'ExecCredential', status: { token: ns.access.token } });
    save(
      folder,
      'login',
      `#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >>${folder}/runs\necho '${reply}'\n`,
      0o700,
    );
    expect(await ctlFor({ kubeconfig }).text('pools', POOL)).toMatchObject(listed);
    expect(JSON.parse(readFileSync(join(folder, 'runs'), 'utf8'))).toMatchObject({ apiVersion });
  });

  test('in a pod it uses the service account, unless another cluster was asked for', async () => {
    const { server, ca, token } = ns.access;
    const account = new AccountFolder(scratchDir(), { token, 'ca.crt': ca, namespace: ns.name });
    const { hostname, port } = new URL(server);
    const env = {
      SERVICE_ACCOUNT_PATH: account.path,
      KUBERNETES_SERVICE_HOST: hostname,
      KUBERNETES_SERVICE_PORT: port,
    };
    expect(await runCtl(['pools'], { env })).toMatchObject(listed);
    expect(await runCtl(['pools', '--context', 'other'], { env })).toMatchObject({ exitCode: 2 });
  });

  test('it runs as a kubectl plugin, and says so in its help', async () => {
    const program = 'kubectl-whereabouts';
    expect(await runCtl(['pools'], { program, env: { KUBECONFIG: ns.kubeconfig } })).toMatchObject(listed);
    expect((await runCtl(['who', '--help'], { program })).stdout).toContain('Usage: kubectl whereabouts who');
  });

  test.each([
    [['poosl'], 'Did you mean pools?'],
    [['pools', '-o', 'xml'], 'json, yaml, wide'],
    [['who', '10.0.0.256/24'], 'Expected an IP address'],
    [['release', 'default/web'], 'Expected an IP address'],
    [['check', '--yes'], 'without --fix'],
    [['pools'], 'name one with --kubeconfig'],
    [[], 'Usage:'],
  ])('%j cannot run, and says why on stderr', async (args, words) => {
    expect(await runCtl(args)).toEqual({ exitCode: 2, stdout: '', stderr: expect.stringContaining(words) });
  });

  test('a server that is down, a wrong token and a missing permission each end with 2 and the cause', async () => {
    const down = writeKubeconfig({ ...ns.access, server: `https://127.0.0.1:${await freePort()}` });
    const causes = [
      [down, 'ECONNREFUSED'],
      [writeKubeconfig({ ...ns.access, token: 'wrong' }), 'refused the credentials'],
      [(await ns.createServiceAccount()).kubeconfig, 'cannot list'],
    ];
    for (const [kubeconfig, words] of causes) {
      expect(await ctlFor({ kubeconfig }).text('check')).toEqual({
        exitCode: 2,
        stdout: '',
        stderr: expect.stringContaining(words),
      });
    }
  });
});

describe.concurrent('output', () => {
  test('control characters from the cluster are escaped in every format, and data keeps its value', async () => {
    const print = async (format: string) => (await ctlFor(ns).text('pools', POOL, '-o', format)).stdout;
    const [wide, json, yaml] = await Promise.all(['wide', 'json', 'yaml'].map(print));
    for (const text of [wide, json, yaml]) expect(text.replaceAll('\n', '')).toMatch(/^[ -~]+$/);
    expect(wide).toContain('a/b\\u001b[2J\\u009b31m\\u202e\\u000ac');
    expect(JSON.parse(json).addresses).toMatchObject([{ owner: HOSTILE, interface: '1:2:3' }]);
    for (const version of ['1.1', '1.2'] as const) expect(parse(yaml, { version })).toEqual(JSON.parse(json));
  });

  test('a terminal gets colour unless NO_COLOR is set, and nothing wider than itself', async () => {
    const env = { KUBECONFIG: ns.kubeconfig };
    const command = `whereaboutsctl pools; whereaboutsctl pools ${POOL}; whereaboutsctl who 10.70.0.1`;
    const [coloured, plain] = await Promise.all([
      onTerminal(command, env),
      onTerminal(command, { ...env, NO_COLOR: '1' }),
    ]);
    expect(coloured.screen).toContain('\u001b[32m');
    expect(stripVTControlCharacters(coloured.screen)).toBe(plain.screen);
    expect(plain.screen.split('\n').filter((line) => line.length > 80)).toEqual([]);
    expect(plain.screen).not.toContain('NETWORKS');
    expect((await ctlFor(ns).text('pools')).stdout).toContain('NETWORKS');
  });

  test('the manual names every command and flag', async () => {
    const manual = readFileSync(join(ROOT, 'docs/reference/whereaboutsctl.md'), 'utf8');
    const offered = async (...words: string[]) =>
      (await runCtl(['__complete', ...words])).stdout.split('\n').slice(0, -2);
    const commands = (await offered('')).filter((name) => name !== 'help');
    const flags = new Set((await Promise.all(commands.map((name) => offered(name, '--')))).flat());
    expect(flags).toContain('--fix');
    for (const name of commands) expect(manual).toContain(`## ${name}\n`);
    for (const flag of flags) expect(manual).toContain(`\`${flag}`);
  });
});

describe.concurrent('completion', () => {
  test.each([
    ['c', 'check convert completion'],
    ['check --d', '--dry-run'],
    ['pools -o ', 'json yaml wide'],
    ['pools --output=y', 'yaml'],
    ['--context ', 'test'],
    ['pools a-net', POOL],
    ['release 10.70.0.1 --pool ', POOL],
    ['prune a-net', POOL],
    ['restore --a', '--all-holds'],
    ['who ', ''],
  ])('bash completes %j to %j', async (typed, expected) => {
    const script = `source <(whereaboutsctl completion bash)
      COMP_LINE="whereaboutsctl $1" COMP_CWORD=1 COMP_WORDS=(whereaboutsctl "\${1##*[ =]}")
      COMP_POINT=\${#COMP_LINE}
      _whereaboutsctl whereaboutsctl; echo "\${COMPREPLY[*]}"`;
    const env = { PATH: `${dist('')}:${process.env.PATH}`, KUBECONFIG: ns.kubeconfig };
    expect(await output('bash', ['-c', script, 'bash', typed], { env })).toBe(`${expected}\n`);
  });

  test('an AddressPool is offered where a command takes one', async () => {
    const name = `${ns.name}-named`;
    await ns.create('addresspools', {
      metadata: { name },
      spec: { networkName: name, ranges: [{ cidr: '10.71.0.0/24' }] },
    });
    const offered = async (command: string) => (await ctlFor(ns).text('__complete', command, ns.name)).stdout;
    // A completion gives up on a slow server.
    await eventually(async () => expect(await offered('pools')).toBe(`${name}\n:4\n`));
    expect(await offered('migrate')).toBe(':4\n');
    await ns.delete('addresspools', name);
  });

  test('files are left to the shell, and a missing cluster gives no candidates and no noise', async () => {
    expect(await runCtl(['__complete', 'validate', ''])).toEqual({ exitCode: 0, stdout: ':0\n', stderr: '' });
    expect(await runCtl(['__complete', 'pools', ''])).toEqual({ exitCode: 0, stdout: ':4\n', stderr: '' });
  });
});
