/** Characters that move the cursor, start an escape sequence, reorder the text or cannot be seen. */
const UNSAFE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

const unicodeEscape = (character: string): string =>
  character.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);

export const isSafe = (text: string): boolean => text.search(UNSAFE) < 0;

/** Text from outside, fit for one line of a terminal. JSON and YAML read the same escapes. */
export const escapeText = (text: string): string => text.replace(UNSAFE, unicodeEscape);

export const escapeLines = (text: string): string => text.split('\n').map(escapeText).join('\n');
