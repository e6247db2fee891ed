/** The error codes of the CNI specification that this plugin answers with. */
export const Code = {
  incompatibleVersion: 1,
  badEnvironment: 4,
  io: 5,
  undecodable: 6,
  invalidConfig: 7,
  tryLater: 11,
  unavailable: 50,
} as const;
export type Code = (typeof Code)[keyof typeof Code];

/** A failure that the caller is told about, as the specification's error object. */
export class CniError extends Error {
  readonly code: Code;

  constructor(code: Code, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

const LONGEST_QUOTE = 200;

/** A value from outside, fit for a message: on one line, and cut short when it is long. */
export function quote(value: unknown): string {
  const text = JSON.stringify(value ?? null);
  return text.length > LONGEST_QUOTE ? `${text.slice(0, LONGEST_QUOTE).toWellFormed()}...` : text;
}
