const UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['m', 60],
] as const;

/** A count short enough for a column: an IPv6 range has up to 39 digits. */
export const shortCount = (count: bigint | number): string =>
  count < 1e10 ? String(count) : Number(count).toExponential(1).replace('+', '');

/** "1 pool", "2 addresses". */
export const counted = (count: bigint | number, noun: string): string =>
  `${shortCount(count)} ${noun}${Number(count) === 1 ? '' : noun.endsWith('s') ? 'es' : 's'}`;

/** The first few, and how many more there are. */
export const some = (items: readonly string[], most = 5): string =>
  items.slice(0, most).join(', ') + (items.length > most ? ` and ${items.length - most} more` : '');

/** The largest unit that fits twice, as in kubectl's AGE column. */
export function shortDuration(ms: number): string {
  const seconds = Math.max(0, ms / 1000);
  const [unit, size] = UNITS.find(([, each]) => seconds >= 2 * each) ?? ['s', 1];
  return `${Math.floor(seconds / size)}${unit}`;
}
