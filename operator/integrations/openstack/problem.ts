/** Something that a user has to know of, and that need not end a pass. `reason` is that of a condition or an event. */
export interface Problem {
  readonly reason: string;
  readonly message: string;
}
