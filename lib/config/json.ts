import { CniError, Code } from '../cni/error.ts';
import { isObject, messageOf } from '../unknown.ts';
import { checkLimit, LIMITS } from './limits.ts';

/** In valid JSON: a string, with its colon when it is a key, or a bracket. */
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"(\s*:)?|[[\]{}]/g;

/**
 * Parses a config. Each object lists its keys in the order of their last appearance, so that the last of
 * `range`, `Range`, `range` can win. `JSON.parse` alone orders them by their first.
 */
export function readJsonObject(text: string, what: string): Record<string, unknown> {
  checkLimit(`bytes in ${what}`, Buffer.byteLength(text), LIMITS.bytes, 'shorten it');
  // A byte-order mark counts as white space here.
  const json = text.trim();
  try {
    JSON.parse(json);
  } catch (error) {
    // The parser's message quotes the text around the fault, line breaks included.
    const reason = json === '' ? 'it is empty' : messageOf(error).replace(/[\s\p{Cc}]+/gu, ' ');
    throw new CniError(
      Code.undecodable,
      `${what} is not JSON: ${reason}${noBreakSpaceHint(text)} (expected a JSON object in UTF-8)`,
    );
  }
  const parsed: unknown = JSON.parse(numberKeys(json, what), restoreKeys);
  if (!isObject(parsed)) {
    throw new CniError(Code.undecodable, `${what} is not a JSON object (expected {...} at the top level)`);
  }
  return parsed;
}

/** To add to a syntax error. Text copied from a web page may have these, and they look like spaces. */
export function noBreakSpaceHint(text: string): string {
  const line = text.split('\n').findIndex((each) => each.includes('\u00a0')) + 1;
  return line > 0 ? `; line ${line} has a no-break space, which does not count as a space` : '';
}

function numberKeys(json: string, what: string): string {
  let depth = 0;
  return json.replace(TOKEN, (token, colon: string | undefined, offset: number) => {
    if (token === '{' || token === '[') depth += 1;
    if (token === '}' || token === ']') depth -= 1;
    if (depth > LIMITS.nesting)
      checkLimit(`levels of nesting in ${what}`, depth, LIMITS.nesting, 'flatten it');
    return colon ? `"${offset}:${token.slice(1)}` : token;
  });
}

function restoreKeys(_key: string, value: unknown): unknown {
  if (!isObject(value)) return value;
  const members = new Map<string, unknown>();
  for (const [numbered, member] of Object.entries(value)) {
    const key = numbered.slice(numbered.indexOf(':') + 1);
    members.delete(key);
    members.set(key, member);
  }
  return Object.fromEntries(members);
}
