/**
 * Why an address is kept without a sandbox. It is written as the entry's `id`, which survives every CRD and the Go
 * plugins. The last sandbox's ID is part of it, so that a decision about one hold never applies to a later one.
 */
export type Hold =
  | { readonly kind: 'sticky'; readonly containerId: string }
  | {
      readonly kind: 'claim';
      readonly network: string;
      readonly retain: boolean;
      readonly containerId: string;
    }
  | { readonly kind: 'rest'; readonly sinceMs: number; readonly untilMs: number };

export function holdId(hold: Hold): string {
  switch (hold.kind) {
    case 'sticky':
      return `hold:sticky:${hold.containerId}`;
    case 'claim':
      return `hold:${hold.retain ? 'retain' : 'claim'}:${hold.network}:${hold.containerId}`;
    case 'rest':
      return `hold:rest:${Math.round(hold.sinceMs)}:${Math.round(hold.untilMs)}`;
  }
}

/** True also for kinds of hold that this version does not know. Those are left alone. */
export const isHold = (id: string): boolean => id.startsWith('hold:');

export function holdOf(id: string): Hold | undefined {
  if (!isHold(id)) return undefined;
  const [, kind, first = '', second = ''] = id.split(':');
  if (kind === 'sticky') return { kind, containerId: first };
  if (kind === 'claim' || kind === 'retain') {
    return { kind: 'claim', network: first, retain: kind === 'retain', containerId: second };
  }
  const timed = kind === 'rest' && /^\d+$/.test(first) && /^\d+$/.test(second);
  return timed ? { kind, sinceMs: Number(first), untilMs: Number(second) } : undefined;
}

/** The ID of a record that was rebuilt from a pod's or a claim's word. No DEL matches it. */
export const restoredId = (uid: string): string => `restored-${uid}`;

export const isRestoredId = (id: string): boolean => id.startsWith('restored-');
