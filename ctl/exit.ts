export const Exit = { healthy: 0, problems: 1, couldNotRun: 2 } as const;
export type Exit = (typeof Exit)[keyof typeof Exit];

/** The command ran, and its answer is no. Any other error means that it could not run. */
export class Refusal extends Error {
  /** What the user may choose from, one a line. */
  readonly choices: readonly string[];

  constructor(message: string, choices: readonly string[] = []) {
    super(message);
    this.choices = choices;
  }
}
