/** Told about each write to a pool, for metrics. */
export interface Observer {
  batch(size: number): void;
  conflict(): void;
}
