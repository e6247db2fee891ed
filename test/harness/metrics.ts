export type Sample = { name: string; labels: Record<string, string>; value: number };

/** The samples in Prometheus' text format. */
export function parseMetrics(text: string): Sample[] {
  return [...text.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(([, name, labels = '', value]) => ({
    name,
    labels: Object.fromEntries([...labels.matchAll(/(\w+)="(.*?)"/g)].map(([, key, text]) => [key, text])),
    value: Number(value),
  }));
}

/** The sum of the samples with this name and these labels, or undefined if there is none. */
export function sumOf(samples: Sample[], name: string, labels: Record<string, string> = {}) {
  const found = samples.filter(
    (each) =>
      each.name === name && Object.entries(labels).every(([key, value]) => each.labels[key] === value),
  );
  return found.length > 0 ? found.reduce((sum, { value }) => sum + value, 0) : undefined;
}
