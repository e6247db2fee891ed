import { Composer, Lexer, LineCounter, Parser } from 'yaml';
import { noBreakSpaceHint } from '../../lib/config/json.ts';
import { messageOf } from '../../lib/unknown.ts';

/** The part of the library's lexer that decides where a quoted string or a flow collection ends. */
interface LexerState {
  /** The least indentation of a line that continues the current value. */
  indentNext: number;
  parseQuotedScalar(): Generator<string, unknown>;
  parseFlowCollection(): Generator<string, unknown>;
}

/**
 * YAML wants the later lines of '...', "...", [...] and {...} indented further than their key. kubectl does not, and
 * many definitions end in a `}'` at the margin. The library has no option for that.
 */
function lenientLexer(): Lexer {
  const lexer = new Lexer();
  const state = lexer as unknown as LexerState;
  for (const method of ['parseQuotedScalar', 'parseFlowCollection'] as const) {
    const strict = state[method].bind(state);
    state[method] = function* () {
      const { indentNext } = state;
      state.indentNext = 0;
      const next = yield* strict();
      state.indentNext = indentNext;
      return next;
    };
  }
  return lexer;
}

/** Each document as kubectl reads it. */
export function readYaml(text: string): ({ value: unknown } | { error: string })[] {
  const lines = new LineCounter();
  lines.addNewLine(0);
  const parser = new Parser(lines.addNewLine);
  const tokens = [...lenientLexer().lex(text)].flatMap((lexeme) => [...parser.next(lexeme)]);
  const documents = new Composer({ uniqueKeys: false, merge: true }).compose([...tokens, ...parser.end()]);
  return [...documents].map((document) => {
    const [error] = document.errors;
    if (error) {
      const { line, col } = lines.linePos(error.pos[0]);
      return {
        error: `not valid YAML: ${error.message} at line ${line}, column ${col}${noBreakSpaceHint(text)}`,
      };
    }
    try {
      // As kubectl does, which also refuses an alias to itself.
      return { value: JSON.parse(JSON.stringify(document.toJS())) as unknown };
    } catch (failure) {
      return { error: `not valid YAML: ${messageOf(failure).split('\n')[0] ?? ''}` };
    }
  });
}
