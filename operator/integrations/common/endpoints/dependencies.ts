/** Which inputs each answer was made from, so that a change finds the answers that it spoils. */
export class Dependencies {
  readonly #inputs = new Map<string, ReadonlySet<string>>();
  readonly #dependents = new Map<string, string[]>();

  dependentsOf(input: string): readonly string[] {
    return this.#dependents.get(input) ?? [];
  }

  /** Replaces what `key` depends on. */
  set(key: string, inputs: ReadonlySet<string>): void {
    const old = this.#inputs.get(key) ?? new Set<string>();
    for (const input of old.difference(inputs)) {
      const others = this.dependentsOf(input).filter((each) => each !== key);
      if (others.length > 0) this.#dependents.set(input, others);
      else this.#dependents.delete(input);
    }
    for (const input of inputs.difference(old))
      this.#dependents.set(input, this.dependentsOf(input).concat(key));
    if (inputs.size > 0) this.#inputs.set(key, inputs);
    else this.#inputs.delete(key);
  }
}
