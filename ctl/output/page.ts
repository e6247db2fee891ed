import { styleText } from 'node:util';
import { escapeText } from '../../lib/escape.ts';

const STYLES = { good: 'green', warning: 'yellow', bad: 'red', strong: 'bold', faint: 'dim' } as const;
const GAP = '  ';

export type Tone = keyof typeof STYLES;
export type Text = string | { readonly text: string; readonly tone?: Tone };

interface Layout {
  /** Infinity when no terminal is attached: nothing is then wrapped or left out. */
  readonly columns: number;
  readonly colour: boolean;
  /** `-o wide`. */
  readonly wide: boolean;
}

export interface Column<Row> {
  readonly title: string;
  readonly cell: (row: Row) => Text | undefined;
  readonly align?: 'right';
  /** `wide`: only with `-o wide`. `if-room`: left out, the last one first, when the terminal is too narrow. */
  readonly show?: 'wide' | 'if-room';
}

const plain = (text: Text): string => escapeText(typeof text === 'string' ? text : text.text);

/** Output for people. All text passes through here, and is escaped on its way. */
export class Page {
  readonly layout: Layout;
  readonly #lines: string[] = [];

  constructor(layout: Layout) {
    this.layout = layout;
  }

  line(...parts: Text[]): void {
    this.#lines.push(
      parts
        .map((part) => this.#paint(part))
        .join('')
        .trimEnd(),
    );
  }

  /** An empty line between blocks, but not at the top or after another. */
  gap(): void {
    if (this.#lines.at(-1)) this.#lines.push('');
  }

  /** Wraps `body` at its spaces, with later lines indented to where the first began. */
  paragraph(body: Text, ...lead: Text[]): void {
    const indent = lead.map(plain).join('').length;
    const tone = typeof body === 'string' ? undefined : body.tone;
    wrap(plain(body), this.layout.columns - indent).forEach((text, index) =>
      this.line(...(index === 0 ? lead : [' '.repeat(indent)]), { text, tone }),
    );
  }

  /** Labels with aligned values. One without a value is left out. */
  fields(pairs: Readonly<Record<string, Text | undefined>>, indent = ''): void {
    const shown = Object.entries(pairs).flatMap(([label, value]) => (value ? [{ label, value }] : []));
    const width = Math.max(...shown.map(({ label }) => label.length)) + 1;
    for (const { label, value } of shown) this.paragraph(value, indent, `${label}:`.padEnd(width), GAP);
  }

  table<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): void {
    const { wide, columns: room } = this.layout;
    const shown = columns
      .filter(({ show }) => wide || show !== 'wide')
      .map((column) => {
        const cells = [
          { text: column.title, tone: 'strong' } as const,
          ...rows.map((row) => column.cell(row) || '-'),
        ];
        return {
          ...column,
          cells,
          width: cells.reduce((most, cell) => Math.max(most, plain(cell).length), 0),
        };
      });
    const tooWide = () => shown.reduce((sum, { width }) => sum + width + GAP.length, -GAP.length) > room;
    while (!wide && tooWide()) {
      const spare = shown.findLastIndex(({ show }) => show === 'if-room');
      if (spare < 0) break;
      shown.splice(spare, 1);
    }
    for (let index = 0; index <= rows.length; index++) {
      const parts = shown.flatMap(({ cells, width, align }) => {
        const cell = cells[index] ?? '';
        const padding = ' '.repeat(width - plain(cell).length);
        return align ? [padding, cell, GAP] : [cell, padding, GAP];
      });
      this.line(...parts);
    }
  }

  toString(): string {
    return this.#lines
      .filter((line, index) => line || index < this.#lines.length - 1)
      .map((line) => `${line}\n`)
      .join('');
  }

  #paint(part: Text): string {
    const tone = this.layout.colour && typeof part !== 'string' && part.tone;
    return tone ? styleText(STYLES[tone], plain(part), { validateStream: false }) : plain(part);
  }
}

function wrap(text: string, width: number): string[] {
  const lines: string[] = [];
  for (const word of text.split(' ')) {
    const last = lines.at(-1);
    if (last === undefined || last.length + 1 + word.length > width) lines.push(word);
    else lines[lines.length - 1] = `${last} ${word}`;
  }
  return lines;
}
