import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { networkConfig } from '../../harness/index.ts';
import { runCtl } from './ctl.ts';

const RANGE = { range: '10.20.0.0/24' };
const IPAM = { type: 'whereabouts', ...RANGE };
const CONFIG = JSON.stringify(networkConfig(RANGE));
const HEAD = 'apiVersion: k8s.cni.cncf.io/v1\nkind: NetworkAttachmentDefinition\n';

async function validate(content: string | object) {
  const input = typeof content === 'string' ? content : JSON.stringify(content);
  const { stdout } = await runCtl(['validate', '-', '-o', 'json'], { input });
  return JSON.parse(stdout).configs;
}

const object = (kind: string, spec: object) =>
  stringify({ apiVersion: 'example.test/v1', kind, metadata: { name: 'blue', namespace: 'shop' }, spec });

describe.concurrent('YAML that kubectl reads', () => {
  const members = CONFIG.slice(1, -1);
  test.each([
    ['a quote that closes level with its key', `spec:\n  config: '{\n    ${members}\n  }'\n`],
    ['a quote that closes at the margin', `spec:\n  config: '{\n${members}\n}'\n`],
    ['the same with CRLF', `spec:\r\n  config: '{\r\n${members}\r\n}'\r\n`],
    ['double quotes', `spec:\n  config: "{\n${members.replaceAll('"', '\\"')}\n}"\n`],
    ['braces with lines at the margin', `spec: {\nconfig: '${CONFIG}'\n}\n`],
  ])('%s', async (_form, spec) => {
    const document = (name: string) => `${HEAD}${spec}metadata:\n  name: ${name}\n`;
    expect(await validate(`${document('a')}---\n${document('b')}`)).toMatchObject(
      ['a', 'b'].map((definition) => ({ definition, status: 'valid', ranges: [{ capacity: 254 }] })),
    );
  });
});

describe.concurrent('YAML that kubectl refuses', () => {
  test.each([
    ['a quote that never closes', `${HEAD}spec:\n  config: '{\n}\n`],
    ['an alias to itself', 'apiVersion: v1\nkind: Loop\nspec: &spec [*spec]\n'],
  ])('%s', async (_form, text) => {
    expect(await validate(text)).toMatchObject([
      { status: 'invalid', messages: [expect.stringContaining('not valid YAML')] },
    ]);
  });
});

test.concurrent.each([
  ['YAML', `${HEAD}spec:\u00a0{}\nmetadata: {}\n`],
  ['JSON', `{\n\n"name":\u00a0"blue"}`],
])('a no-break space that breaks %s is named', async (_form, text) => {
  expect(await validate(text)).toMatchObject([
    { status: 'invalid', messages: [expect.stringContaining('line 3 has a no-break space')] },
  ]);
});

describe.concurrent('a config inside another kind', () => {
  test.each([
    ['MacvlanNetwork', 'spec.ipam', { ipam: JSON.stringify(IPAM, null, 2) }],
    ['Fabric', 'spec.nets[0].ipam', { nets: [{ ipam: IPAM }] }],
    [
      'Network',
      'spec.additionalNetworks[0].rawCNIConfig',
      { additionalNetworks: [{ rawCNIConfig: CONFIG }] },
    ],
  ])('is found in a %s', async (kind, path, spec) => {
    expect(await validate(object(kind, spec))).toMatchObject([
      { embeddedIn: `${kind} shop/blue: ${path}`, status: 'valid', ranges: [{ capacity: 254 }] },
    ]);
  });

  test.each([
    ['invalid range_end', JSON.stringify({ ...IPAM, range_end: 'x' })],
    ['did you mean "whereabouts"', JSON.stringify({ ...IPAM, type: 'wherabouts' })],
    ['is not JSON', '{"type": "whereabouts",}'],
  ])('is refused with the words %j', async (words, ipam) => {
    expect(await validate(object('SriovNetwork', { ipam }))).toMatchObject([
      { status: 'invalid', messages: [expect.stringContaining(words)] },
    ]);
  });
});

describe.concurrent('a warning', () => {
  test.each([
    ['inherits gateway "10.20.0.1"', { gateway: '10.20.0.1', ipRanges: [{ range: '10.21.0.0/24' }] }, {}],
    ['exclude[0] "10.2.0.5" has no effect', { exclude: ['10.2.0.5'] }, {}],
    ['unknown key "colour" is ignored', { colour: 'blue' }, {}],
    ['"allowPersistentIPs" belongs at the top', { allowPersistentIPs: true }, {}],
    ['did you mean "allowPersistentIPs"', {}, { allowPersistentIP: true }],
    ['is not a boolean', {}, { allowPersistentIPs: 'true' }],
    ['belongs at the top', {}, { plugins: [networkConfig(RANGE, { allowPersistentIPs: true })] }],
    ['"fail_status_when_full": false', {}, { cniVersion: '1.1.0' }],
    [
      '"fail_status_when_full": false',
      {},
      { cniVersions: ['1.0.0', '1.1.0'], plugins: [networkConfig(RANGE)] },
    ],
  ])('says %j', async (words, ipam, top) => {
    expect(await validate(networkConfig({ ...RANGE, ...ipam }, top))).toMatchObject([
      { status: 'warning', messages: [expect.stringContaining(words)] },
    ]);
  });

  const secondary = JSON.stringify(networkConfig(RANGE, { cniVersion: '1.1.0' }));
  test.each([
    ['allowPersistentIPs at the top', networkConfig(RANGE, { allowPersistentIPs: true })],
    [
      'a STATUS that does not fail',
      networkConfig({ ...RANGE, fail_status_when_full: false }, { cniVersion: '1.1.0' }),
    ],
    ['a secondary network at 1.1.0', object('NetworkAttachmentDefinition', { config: secondary })],
    ['an octet with nine leading zeros', networkConfig({ range: '10.00000000020.0.0/24' })],
  ])('is not given for %s', async (_what, content) => {
    expect(await validate(content)).toMatchObject([{ status: 'valid', ranges: [RANGE] }]);
  });
});
