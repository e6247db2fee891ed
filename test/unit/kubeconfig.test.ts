import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node';
import * as fc from 'fast-check';
import { afterAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { credentialsFor } from '../../ctl/kubeconfig.ts';
import { readKubeconfig } from '../../lib/kube/kubeconfig.ts';
import { removeScratchDirs, scratchDir } from '../harness/paths.ts';

const SECRET = 's3cr3t';
const dir = scratchDir();
afterAll(removeScratchDirs);

function file(name: string, text: string, mode = 0o600) {
  writeFileSync(join(dir, name), text, { mode });
  return join(dir, name);
}

const yamlOf = ({ user = `token: ${SECRET}`, cluster = '', server = 'https://api.test:6443' } = {}) => `
apiVersion: v1
kind: Config
clusters:
- name: other
  cluster: { server: "https://other.test" }
- name: local
  cluster:
    server: ${server}
    ${cluster}
users:
- name: plugin
  user:
    ${user}
contexts:
- name: own
  context:
    cluster: local
    user: plugin
    namespace: records
current-context: own
`;

/** A user whose credential plugin is the shell script `body`. */
function execUser(name: string, body: string) {
  const command = file(name, `#!/bin/sh\n${body}\n`, 0o755);
  return `exec: { apiVersion: client.authentication.k8s.io/v1, command: ${command} }`;
}
const printing = (status) => `echo '${JSON.stringify({ kind: 'ExecCredential', status })}'`;

async function read(text: string) {
  const credentials = await readKubeconfig(file('kubeconfig', text));
  return { namespace: credentials.namespace, ...(await credentials.access()) };
}
const failureOf = (text: string) =>
  read(text).then(
    () => undefined,
    (error) => error.message,
  );

describe.each([
  ['a token', `token: ${SECRET}`],
  ['a credential plugin', execUser('good', printing({ token: SECRET }))],
])('with %s', (_, user) => {
  const clean = yamlOf({ user });
  const expected = {
    namespace: 'records',
    server: 'https://api.test:6443',
    headers: { authorization: `Bearer ${SECRET}` },
    tls: { rejectUnauthorized: true },
  };

  test.each([
    ['as kubectl writes it', clean],
    ['with a byte-order mark and CRLF', `\uFEFF${clean.replaceAll('\n', '\r\n')}`],
    [
      'with keys in another case',
      clean.replace(/\b(server|users?|current-context|token|exec):/g, (key) => key.toUpperCase()),
    ],
    ['with a merge key', clean.replace(/server: (https\S+)/, '<<: { server: "$1" }')],
    ['with a repeated key', `current-context: other\n${clean}`],
    ['before a second document', `${clean}---\ncurrent-context: other\n`],
    ['with CR alone', clean.replaceAll('\n', '\r')],
    ['with spaces inside quotes', clean.replace(/(namespace|server): (?!")(\S+)/g, '$1: " $2 "')],
    ['with nulls', `${yamlOf({ user, cluster: 'certificate-authority: null' })}preferences: ~\n`],
    ["with upstream's brackets around a name", yamlOf({ user, server: 'https://[api.test]:6443' })],
  ])('the current context is read %s', async (_, text) => expect(await read(text)).toEqual(expected));

  test.each(['', 'namespace:', 'namespace: null', 'namespace: ""'])(
    'a context with %j keeps its records in kube-system',
    async (line) => {
      expect((await read(clean.replace('namespace: records', line))).namespace).toBe('kube-system');
    },
  );

  test('certificates are read from base64, and from files beside the kubeconfig', async () => {
    file('ca.pem', 'authority');
    const withClient = `${user}\n    client-certificate-data: ${btoa('cert')}\n    client-key: ${file('key', 'key')}`;
    const cluster = 'certificate-authority: ca.pem\n    tls-server-name: api.internal';
    expect((await read(yamlOf({ user: withClient, cluster }))).tls).toEqual({
      ...{ ca: 'authority', cert: 'cert', key: 'key' },
      ...{ servername: 'api.internal', rejectUnauthorized: true },
    });
  });

  test.each([
    ['true', false],
    ['yes', false],
    ['no', true],
    ['false', true],
    ['"false"', true],
  ])('insecure-skip-tls-verify: %s', async (value, verifies) => {
    const { tls } = await read(yamlOf({ user, cluster: `insecure-skip-tls-verify: ${value}` }));
    expect(tls.rejectUnauthorized).toBe(verifies);
  });
});

test('a credential plugin may give a client certificate', async () => {
  const user = execUser('certifying', printing({ clientCertificateData: 'cert', clientKeyData: 'key' }));
  expect((await read(yamlOf({ user }))).tls).toMatchObject({ cert: 'cert', key: 'key' });
});

test('a token or namespace that looks like a number stays text', async () => {
  const text = yamlOf({ user: 'token: 0x10' }).replace('records', '007');
  expect(await read(text)).toMatchObject({ namespace: '007', headers: { authorization: 'Bearer 0x10' } });
});

test('a token file wins over a token, and is read again for each request', async () => {
  const credentials = await readKubeconfig(
    file('kubeconfig', yamlOf({ user: 'token: old\n    tokenFile: token' })),
  );
  await expect(credentials.access()).rejects.toThrow(/tokenFile.*ENOENT/);
  for (const token of ['first', 'second']) {
    file('token', `\uFEFF${token}\r\n`);
    expect((await credentials.access()).headers).toEqual({ authorization: `Bearer ${token}` });
  }
});

describe('an error names the cause and never the token', () => {
  test.each([
    ['empty', '', 'empty'],
    ['no context', yamlOf().replace('current-context: own', ''), 'no current-context'],
    ['an unknown user', yamlOf().replace('user: plugin', 'user: gone'), 'no user named "gone"'],
    ['no URL', yamlOf({ server: 'ftp://api.test' }), 'not an HTTP(S) URL'],
    ['a missing CA', yamlOf({ cluster: 'certificate-authority: gone.pem' }), 'gone.pem'],
    ['an open quote', yamlOf({ user: `token: "${SECRET}` }), 'not valid YAML'],
    ['a token that reads as an alias', yamlOf({ user: `token: *${SECRET}` }), 'not valid YAML'],
    ['a plugin that fails', yamlOf({ user: execUser('failing', 'echo log in >&2; exit 1') }), 'log in'],
    ['a plugin that prints a bare token', yamlOf({ user: execUser('bare', `echo ${SECRET}`) }), 'JSON'],
  ])('%s', async (_, text, words) => {
    const message = await failureOf(text);
    expect(message).toContain(words);
    expect(message).not.toContain(SECRET);
  });

  test('with a character put in or taken out anywhere', async () => {
    const clean = yamlOf();
    const edit = fc.tuple(fc.nat(clean.length), fc.constantFrom('', ...'"\'*&!|>[{:#\t\n%@'), fc.nat(2));
    const property = fc.asyncProperty(edit, async ([at, character, cut]) => {
      const message = await failureOf(clean.slice(0, at) + character + clean.slice(at + cut));
      expect(message ?? '').not.toMatch(new RegExp(`${SECRET}|undefined|is not a function`));
    });
    await fc.assert(property, { seed: 303, numRuns: 200 });
  });
});

// Once these fail, the library can take the place of our loader.
describe("the client library's loader differs from kubectl's", () => {
  function bothLoad(...texts: string[]) {
    vi.stubEnv('KUBECONFIG', texts.map((text, index) => file(`part-${index}`, text)).join(':'));
    onTestFinished(() => void vi.unstubAllEnvs());
    return {
      ours: async () => (await credentialsFor({})).access(),
      library() {
        const config = new KubeConfig();
        config.loadFromDefault(undefined, true);
        return config;
      },
    };
  }

  test.each([
    [
      'two files that share a name',
      [yamlOf(), yamlOf({ server: 'https://later.test' })],
      'Duplicate cluster',
    ],
    ['an empty file among others', ['', yamlOf()], /empty|undefined/],
    ['a repeated key', [`current-context: other\n${yamlOf()}`], 'duplicated mapping key'],
    ['a merge key', [yamlOf().replace(/server: (https\S+)/, '<<: { server: "$1" }')], 'server is missing'],
  ])('it refuses %s', async (_, texts, words) => {
    const { ours, library } = bothLoad(...texts);
    expect(library).toThrow(words);
    expect((await ours()).server).toBe('https://api.test:6443');
  });

  test('it drops a tokenFile', async () => {
    const { ours, library } = bothLoad(yamlOf({ user: `tokenFile: ${file('token', SECRET)}` }));
    expect(JSON.stringify(library().getCurrentUser())).not.toMatch(new RegExp(`${SECRET}|token`));
    expect((await ours()).headers).toEqual({ authorization: `Bearer ${SECRET}` });
  });

  test('its error for bad YAML shows the token', async () => {
    const { ours, library } = bothLoad(yamlOf({ user: `token: *${SECRET}` }));
    expect(library).toThrow(SECRET);
    await expect(ours()).rejects.toThrow(/not valid YAML \(a value/);
  });
});
