// The checks of the manual that need no server. Those of flags, chart values and metrics are with the programs' tests.
import { existsSync, globSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { VARIABLES } from '../../install-cni/settings.ts';
import { section, tableRows } from '../harness/manual.ts';
import { ROOT } from '../harness/paths.ts';
import { EXCUSES } from '../simulation/excuses.ts';
import { parse as parseIpam } from './config/samples.ts';

const find = (...patterns: string[]) => globSync(patterns, { cwd: ROOT });
const read = (file: string) => readFileSync(join(ROOT, file), 'utf8');
const captures = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map(([, first]) => first);
const inFiles = (files: string[], pattern: RegExp) => files.flatMap((file) => captures(read(file), pattern));
const unnamed = (names: string[], text: string) => names.filter((name) => !text.includes(`\`${name}\``));

const MANUAL = find('docs/**/*.md');
const SOURCE = find('{cni,ctl,install-cni,lib,operator}/**/*.ts');

const proseOf = (page: string) => read(page).replace(/^ *```.*?^ *```/gms, '');

/** As GitHub makes them from the headings. */
const anchorsOf = (page: string) =>
  captures(proseOf(page), /^#+ (.*)/gm).map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

/** A page's relative links, as paths from the root. */
const linksOf = (page: string) =>
  captures(proseOf(page), /\]\((?!https?:)([^)]+)\)/g).map((link) =>
    link.startsWith('#') ? page + link : join(dirname(page), link),
  );

function isBroken(link: string) {
  const [file, anchor] = link.split('#');
  return !existsSync(join(ROOT, file)) || (anchor !== undefined && !anchorsOf(file).includes(anchor));
}

describe('links', () => {
  test.each([...find('*.md'), ...MANUAL])('in %s lead to a file and a heading', (page) => {
    expect(linksOf(page).filter(isBroken)).toEqual([]);
  });

  test('in messages, comments and manifests do too', () => {
    const files = [...SOURCE, ...find('test/**/*.ts', 'manifests/**/*.{yaml,json,txt,tpl}')];
    const links = inFiles(files, /\b(docs\/[\w/-]+\.md(?:#[\w-]+)?)/g);
    expect(links).toContain('docs/reference/alerts.md');
    expect(links.filter(isBroken)).toEqual([]);
  });

  test('in the README reach every page', () => {
    expect(MANUAL).toContain('docs/getting-started.md');
    expect(linksOf('README.md')).toEqual(expect.arrayContaining(MANUAL));
  });
});

test('each path of the repository that a page names exists', () => {
  const pattern = /`((?:cni|ctl|docs|install-cni|lib|manifests|operator|release|test)\/[\w./-]*)`/g;
  const paths = inFiles([...find('*.md'), ...MANUAL], pattern);
  expect(paths).toContain('manifests/crds');
  expect(paths.filter(isBroken)).toEqual([]);
});

test('each ipam block that the manual shows is read without a warning', () => {
  const blocks = inFiles(MANUAL, /^```json\n(.*?)^```/gms)
    .map((text) => JSON.parse(text))
    .map((example) => example.ipam ?? example)
    .filter(({ type }) => type === 'whereabouts');
  expect(blocks.length).toBeGreaterThan(5);
  expect(blocks.flatMap((ipam) => parseIpam(ipam).warnings)).toEqual([]);
});

describe('the reference has', () => {
  test.each(find('manifests/crds/*.yaml'))('exactly the fields of %s', (file) => {
    const { names, versions } = parse(read(file)).spec;
    const { properties } = versions[0].schema.openAPIV3Schema;
    const fields = ['spec', 'status'].flatMap((part) =>
      Object.keys(properties[part]?.properties ?? {}).map((name) => `${part}.${name}`),
    );
    const listed = captures(section('docs/reference/crds.md', names.kind), /`((?:spec|status)\.\w+)`/g);
    expect(new Set(listed)).toEqual(new Set(fields));
  });

  test('every annotation', () => {
    const names = inFiles(SOURCE, /`\$\{GROUP\}\/([a-z-]+)`/g);
    expect(names).toContain('fence');
    const text = MANUAL.map(read).join().replaceAll('whereabouts.cni.cncf.io/', '');
    expect(names.filter((name) => !new RegExp(`\`${name}\`|^ +${name}:`, 'm').test(text))).toEqual([]);
  });

  test('no event that the operator does not send', () => {
    const table = section('docs/reference/operator.md', 'Events');
    const reasons = captures(table, /^\|(.*?)\|/gm).flatMap((cell) => captures(cell, /`(\w+)`/g));
    expect(reasons).toContain('RecordRestored');
    expect(inFiles(SOURCE, /'([A-Z]\w+)'/g)).toEqual(expect.arrayContaining(reasons));
  });

  test("each alert's severity and delay", () => {
    const rules = parse(read('manifests/monitoring/alerts.yaml')).groups.flatMap(({ rules }) => rules);
    const rows = tableRows('docs/reference/alerts.md', /^Whereabouts/).map((cells) => cells.slice(0, 3));
    expect(rows.sort()).toEqual(rules.map((rule) => [rule.alert, rule.labels.severity, rule.for]).sort());
  });

  test("exactly the installer's variables", () => {
    const names = tableRows('docs/reference/node.md', /^[A-Z_, ]+$/).flatMap(([cell]) => cell.split(', '));
    expect(names.sort()).toEqual(Object.keys(VARIABLES).sort());
  });
});

test("the simulation's page describes every excuse", () => {
  expect(unnamed(Object.keys(EXCUSES), section('docs/design/simulation.md', 'Excuses'))).toEqual([]);
});
