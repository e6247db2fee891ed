import { cpSync, mkdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { findTool, output, ROOT, run, scratchDir } from '../../harness/index.ts';
import { MANIFESTS } from './helm.ts';

test("a release's whereabouts.yaml has no CRD, so that deleting it keeps the allocations", async () => {
  const cwd = scratchDir();
  cpSync(MANIFESTS, join(cwd, 'manifests'), { recursive: true, verbatimSymlinks: true });
  mkdirSync(join(cwd, 'out'));
  const { steps } = parse(readFileSync(join(ROOT, '.github/workflows/release.yml'), 'utf8')).jobs.publish;
  const step = steps.find(({ name }) => name === 'Write the chart and the manifests');
  const PATH = `${dirname(await findTool('helm'))}:${process.env.PATH}`;
  await output('bash', ['-ec', step.run], { cwd, env: { PATH, GITHUB_REPOSITORY: 'Example/Repo' } });

  const text = (name) => readFileSync(join(cwd, 'out', name), 'utf8');
  const kinds = (name) => parseAllDocuments(text(name)).flatMap((each) => each.get('kind') ?? []);
  expect(kinds('whereabouts-crds.yaml')).toEqual(Array(5).fill('CustomResourceDefinition'));
  expect(kinds('whereabouts.yaml')).toContain('DaemonSet');
  expect(
    kinds('whereabouts.yaml').filter((kind) => /^(CustomResourceDefinition|Namespace)$/.test(kind)),
  ).toEqual([]);
  expect(text('whereabouts.yaml')).toMatch(/image: \S+\/example\/repo:/);
});

test('`npm run manifests` without helm says what is missing', async () => {
  expect(
    await run(process.execPath, [join(ROOT, 'release/manifests.ts')], { env: { PATH: scratchDir() } }),
  ).toMatchObject({
    exitCode: 1,
    stderr: expect.stringMatching(/^helm is not on the PATH: install it.*\n$/),
  });
});
