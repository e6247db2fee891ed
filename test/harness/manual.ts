import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { ROOT } from './paths.ts';

/** The documents in the first code block under a heading of the manual, so that its examples are what is tested. */
export function example(page: string, heading: string) {
  const text = readFileSync(join(ROOT, page), 'utf8');
  const section = text.split(/^#+ /m).find((each) => each.startsWith(`${heading}\n`));
  const block = section?.match(/^```\w*\n(.*?)^```/ms)?.[1];
  if (!block) throw new Error(`${page} has no example under "${heading}"`);
  return parseAllDocuments(block).map((document) => document.toJS());
}

/** The table rows of a page whose first cell matches, as cells without their backticks. */
export function tableRows(page: string, first: RegExp) {
  const lines = readFileSync(join(ROOT, page), 'utf8').match(/^\|.*\|$/gm) ?? [];
  const rows = lines.map((line) =>
    line
      .slice(1, -1)
      .split('|')
      .map((cell) => cell.replaceAll('`', '').trim()),
  );
  return rows.filter(([cell]) => first.test(cell));
}

/** The text under a heading of the second level, up to the next one. */
export function section(page: string, heading: string) {
  const parts = readFileSync(join(ROOT, page), 'utf8').split(/^## /m);
  const found = parts.find((each) => each.startsWith(`${heading}\n`));
  if (!found) throw new Error(`${page} has no section "${heading}"`);
  return found;
}
