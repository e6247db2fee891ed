/** Named counts, for the report. */
export class Tally {
  readonly #counts = new Map<string, number>();

  count(name: string) {
    this.#counts.set(name, this.of(name) + 1);
  }

  of(name: string) {
    return this.#counts.get(name) ?? 0;
  }

  lines() {
    return [...this.#counts]
      .sort(([a], [b]) => a.localeCompare(b))
      .map(([name, count]) => `${String(count).padStart(7)}  ${name}`);
  }
}
