const UNIT_MS: Readonly<Record<string, number>> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  μs: 1e-3,
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
};

/** Go's durations end at 2^63 nanoseconds. */
const LONGEST_MS = 2 ** 63 / 1e6;

/** A duration as Go writes it (`30s`, `1h30m`, `1.5s`, `0`), to the nearest millisecond. Never negative. */
export function parseDurationMs(text: string): number | undefined {
  const compact = text
    .replace(/(?<!\s)\s+(?=[a-zµμ])|(?<=[a-z])\s+/g, '')
    .trim()
    .replace(/^\+/, '');
  if (compact === '0') return 0;
  let total = 0;
  let consumed = 0;
  for (const [term, amount, unit = ''] of compact.matchAll(/(\d+(?:\.\d*)?|\.\d+)([nuµμm]?s|m|h)/gy)) {
    total += Number(amount) * (UNIT_MS[unit] ?? NaN);
    consumed += term.length;
  }
  return consumed > 0 && consumed === compact.length && total <= LONGEST_MS ? Math.round(total) : undefined;
}
