/** Something that a user must put right. It goes into a condition and an event, and is not tried again at once. */
export class Refusal extends Error {
  /** In CamelCase. */
  readonly reason: string;

  constructor(reason: string, message: string) {
    super(message);
    this.reason = reason;
  }
}
