import { createInterface } from 'node:readline';
import { asJson, asYaml } from './data.ts';
import { escapeText } from '../../lib/escape.ts';
import { Page } from './page.ts';

export const FORMATS = ['json', 'yaml', 'wide'] as const;
export type Format = (typeof FORMATS)[number];

const CLEAR_LINE = '\r\u001b[K';
/** A terminal's progress line is redrawn; a log gets a new line, so less often. */
const PROGRESS_MS = { terminal: 250, log: 3000 };

/** A result in both its forms. */
interface View {
  /** Its keys are a promise to scripts: add to them, never rename. */
  readonly data: object;
  readonly draw: (page: Page) => void;
}

/** Results go to stdout. Everything else goes to stderr. */
export class Terminal {
  readonly #format: Format | undefined;
  #ticker: NodeJS.Timeout | undefined;
  #doing = '';

  constructor(format?: Format) {
    this.#format = format;
  }

  get #printsData(): boolean {
    return this.#format === 'json' || this.#format === 'yaml';
  }

  show({ data, draw }: View): void {
    this.endProgress();
    if (this.#printsData) process.stdout.write(this.#format === 'json' ? asJson(data) : asYaml(data));
    else this.draw(draw);
  }

  /** Text for people. It makes way for data on stdout. */
  draw(draw: View['draw']): void {
    this.#write(this.#printsData ? process.stderr : process.stdout, draw);
  }

  note(text: string): void {
    this.#write(process.stderr, (page) => page.paragraph(text));
  }

  error(text: string, choices: readonly string[] = []): void {
    this.#write(process.stderr, (page) => {
      page.paragraph(text, { text: 'error: ', tone: 'bad' });
      for (const choice of choices) page.paragraph(choice, '  ');
    });
  }

  /** Says what is being done, but only if it takes a while. */
  progress(doing: string): void {
    const { stderr } = process;
    this.#doing = escapeText(doing);
    this.#ticker ??= setInterval(
      () =>
        stderr.write(
          canRedraw(stderr) ? CLEAR_LINE + this.#doing.slice(0, widthOf(stderr) - 1) : `${this.#doing}\n`,
        ),
      canRedraw(stderr) ? PROGRESS_MS.terminal : PROGRESS_MS.log,
    ).unref();
  }

  endProgress(): void {
    if (this.#ticker && canRedraw(process.stderr)) process.stderr.write(CLEAR_LINE);
    clearInterval(this.#ticker);
    this.#ticker = undefined;
  }

  /** No, unless a person at a terminal says yes. */
  async confirm(question: string): Promise<boolean> {
    if (!process.stdin.isTTY) return false;
    this.endProgress();
    process.stderr.write(`${question} [y/N] `);
    for await (const answer of createInterface({ input: process.stdin }))
      return /^\s*y(es)?\s*$/i.test(answer);
    return false;
  }

  #write(stream: NodeJS.WriteStream, draw: View['draw']): void {
    this.endProgress();
    const colour = canRedraw(stream) && !process.env.NO_COLOR;
    const page = new Page({ columns: widthOf(stream), colour, wide: this.#format === 'wide' });
    draw(page);
    stream.write(page.toString());
  }
}

const canRedraw = (stream: NodeJS.WriteStream): boolean => stream.isTTY && process.env.TERM !== 'dumb';

const widthOf = (stream: NodeJS.WriteStream): number => (stream.isTTY ? stream.columns || 80 : Infinity);
