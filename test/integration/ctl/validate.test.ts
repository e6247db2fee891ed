import { readdirSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { type Json, networkConfig, ROOT, scratchDir } from '../../harness/index.ts';
import { runCtl } from './ctl.ts';

const RANGE = { range: '10.0.0.0/24' };

function fileOf(content: string | Buffer) {
  const path = join(scratchDir(), 'input');
  writeFileSync(path, content);
  return path;
}

async function validate(content: Json, ...flags: string[]) {
  const text = content.constructor === Object ? JSON.stringify(content) : content;
  const { exitCode, stdout } = await runCtl(['validate', fileOf(text), '-o', 'json', ...flags]);
  return { exitCode, ...JSON.parse(stdout) };
}

const definition = (name: string, config: Json) => ({
  apiVersion: 'k8s.cni.cncf.io/v1',
  kind: 'NetworkAttachmentDefinition',
  metadata: { name, namespace: 'shop' },
  spec: { config: JSON.stringify(config) },
});

describe.concurrent('validate', () => {
  test('prints what is left of a range after bounds, exclusions and the gateway', async () => {
    const ipam = { ...RANGE, range_start: '10.0.0.10', gateway: '10.0.0.20', exclude: ['10.0.0.128/25'] };
    const { exitCode, stdout, stderr } = await runCtl(['validate', '-'], {
      input: JSON.stringify(networkConfig(ipam)),
    });
    expect({ exitCode, stderr }).toEqual({ exitCode: 0, stderr: '' });
    expect(stdout).toMatchInlineSnapshot(`
      "stdin: test: valid
        10.0.0.0/24: 117 addresses
          Offers:   10.0.0.10-10.0.0.19, 10.0.0.21-10.0.0.127
          Gateway:  10.0.0.20
          Pool:     10.0.0.0-24
      "
    `);
  });

  test('does not pass over a misspelt kind of our API group', async () => {
    const pool = { apiVersion: 'whereabouts.cni.cncf.io/v1alpha1', kind: 'addresspool' };
    const input = [pool, definition('a', networkConfig(RANGE))].map((each) => stringify(each)).join('---\n');
    expect(await runCtl(['validate', '-'], { input })).toMatchObject({
      exitCode: 1,
      stdout: expect.stringContaining('has no kind "addresspool"'),
    });
  });

  test.each(['json', 'yaml'])('gives an IPv6 capacity to the last digit in %s', async (format) => {
    const input = JSON.stringify(networkConfig({ range: 'fd00::/48' }));
    const { stdout } = await runCtl(['validate', '-', '-o', format], { input });
    expect(stdout).toMatch(new RegExp(`capacity"?: ${2n ** 80n - 2n}\\b`));
  });

  test('counts what each slice withholds, however many slices there are', async () => {
    const ipam = {
      range: '10.0.0.0/8',
      range_start: '10.0.0.30',
      exclude: ['10.0.1.5'],
      node_slice_size: '/27',
    };
    const { configs } = await validate(networkConfig(ipam));
    expect(configs[0].ranges[0]).toMatchObject({
      slices: { prefix: 27, count: 2 ** 19 },
      capacity: 2 ** 19 * 30 - 30,
    });
  });

  test('counts only the slices that a node can be given', async () => {
    const ipam = { range: '10.0.0.0/24', range_end: '10.0.0.191', exclude: ['10.0.0.0/26'] };
    const { configs } = await validate(networkConfig({ ...ipam, node_slice_size: '/26' }));
    expect(configs[0].ranges[0].slices).toEqual({ prefix: 26, count: 2 });
  });

  test('names a mistyped key with the likely one, and fails', async () => {
    expect(await validate(networkConfig({ ...RANGE, rang_start: '10.0.0.9' }))).toMatchObject({
      exitCode: 1,
      valid: false,
      configs: [
        { status: 'warning', messages: [expect.stringMatching(/"rang_start".*did you mean "range_start"/)] },
      ],
    });
  });

  const [a, b] = [
    definition('a', networkConfig(RANGE)),
    definition('b', { plugins: [networkConfig(RANGE, { name: undefined })] }),
  ];
  const other = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'c' } };
  const documents = [a, other, b].map((each) => `---\n${stringify(each)}`).join('');
  test.each([
    ['several documents', `${documents}---\n`],
    ['a List in YAML', stringify({ apiVersion: 'v1', kind: 'List', items: [a, other, b] })],
    ['a List in JSON', { apiVersion: 'v1', kind: 'List', items: [a, b] }],
    [
      'a list whose items have no kind',
      { ...a, kind: `${a.kind}List`, items: [a, { ...b, kind: undefined }] },
    ],
    ['JSON documents', [a, b].map((each) => JSON.stringify(each)).join('\n---\n')],
    ["PowerShell's UTF-16", Buffer.from(`\uFEFF${documents.replaceAll('\n', '\r\n')}`, 'utf16le')],
    ['lines that end in CR', documents.replaceAll('\n', '\r')],
  ])('reads %s', async (_form, content) => {
    expect(await validate(content)).toMatchObject({
      exitCode: 0,
      configs: [
        { definition: 'shop/a', name: 'test', ranges: [{ capacity: 254 }] },
        { definition: 'shop/b', name: 'b', ranges: [{ capacity: 254 }] },
      ],
    });
  });

  test.each([
    ['invalid range_end "10.2000.0.9"', networkConfig({ ...RANGE, range_end: '10.2000.0.9' })],
    ['unsupported cniVersion "2.0"', networkConfig(RANGE, { cniVersion: '2.0' })],
    ['did you mean "whereabouts"', networkConfig({ ...RANGE, type: 'wherabouts' })],
    ['did you mean "ipam"', { name: 'n', ipma: { type: 'whereabouts' } }],
    ['has no type', { name: 'n', ipam: RANGE }],
    ['an ipam block alone', { type: 'whereabouts', ...RANGE }],
    ['is not JSON', '{"name": "n",}'],
    ['is not JSON', '// storage\n{"name": "n"}'],
    ['must be UTF-8', Buffer.from(`\uFEFF${JSON.stringify(networkConfig(RANGE))}`, 'utf16le')],
    ['line 2', 'kind: List\n\titems: []'],
    ['it has no kind', stringify(networkConfig(RANGE))],
    ['spec.config is not a string', { ...a, spec: { config: networkConfig(RANGE) } }],
  ])('refuses a file with the words %j', async (words, content) => {
    expect(await validate(content)).toMatchObject({
      exitCode: 1,
      configs: [{ status: 'invalid', messages: [expect.stringContaining(words)] }],
    });
  });

  test("passes over another plugin's network, but does not call a file with nothing else valid", async () => {
    const foreign = definition('local', { name: 'local', ipam: { type: 'host-local' } });
    expect(await validate({ apiVersion: 'v1', kind: 'List', items: [foreign, a] })).toMatchObject({
      exitCode: 0,
      configs: [
        { status: 'skipped', messages: ['it uses host-local, not whereabouts'] },
        { status: 'valid' },
      ],
    });
    expect(await validate(foreign)).toMatchObject({ exitCode: 1, valid: false });
  });

  test('merges a flat file as the plugin does', async () => {
    expect(await validate(networkConfig({}))).toMatchObject({
      exitCode: 1,
      configs: [{ status: 'warning' }],
    });
    expect(await validate(networkConfig({}), '--flat-file', fileOf(JSON.stringify(RANGE)))).toMatchObject({
      exitCode: 0,
      configs: [{ ranges: [{ capacity: 254 }] }],
    });
  });

  test('goes on after a file that it cannot read, and ends with 2', async () => {
    const folder = join(ROOT, 'manifests/examples');
    const examples = readdirSync(folder).filter((name) => name.endsWith('.yaml'));
    const { exitCode, stdout, stderr } = await runCtl([
      'validate',
      join(folder, 'absent'),
      ...examples.map((name) => join(folder, name)),
    ]);
    expect(exitCode).toBe(2);
    expect(stderr).toMatch(/absent: there is no such file/);
    const filesIn = (lines) => [...new Set([...stdout.matchAll(lines)].map(([, file]) => basename(file)))];
    const withoutNetwork = ['l2vpn.yaml', 'remote-endpoints.yaml'];
    expect(filesIn(/^(.*?): skipped$/gm)).toEqual(withoutNetwork);
    expect(filesIn(/^(.*?): .*: valid$/gm)).toEqual(
      examples.filter((name) => !withoutNetwork.includes(name)),
    );
  });
});
