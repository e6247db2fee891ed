import { InvalidArgumentError } from 'commander';

/** Parses a script's option that counts something. */
export function asCount(text: string) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Expected a whole number above 0.');
  return Number(text);
}
