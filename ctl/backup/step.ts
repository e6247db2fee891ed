import type { Store } from '../../lib/store/store.ts';

/** In the order of their writes. A slice or an AddressPool lets ADDs begin, so the addresses must be back by then. */
export const STEP_KINDS = ['pool', 'address', 'reservation', 'slices', 'address-pool', 'history'] as const;

export type Write = (store: Store) => Promise<unknown>;

/** Why something is not restored. `obsolete`: it has ended since. `conflict`: a person should look. */
export interface Objection {
  readonly result: 'obsolete' | 'conflict';
  readonly reason: string;
}

export const obsolete = (reason: string): Objection => ({ result: 'obsolete', reason });
export const conflict = (reason: string): Objection => ({ result: 'conflict', reason });

export type Decision =
  | Objection
  | { readonly result: 'present'; readonly reason?: string }
  | { readonly result: 'missing'; readonly reason?: string; readonly write: Write };

/** One thing in a backup, and what the cluster's present state makes of it. */
export type Step = Decision & {
  /** The same in each plan of one run. */
  readonly key: string;
  readonly kind: (typeof STEP_KINDS)[number];
  readonly name: string;
  readonly pool?: string;
  readonly owner?: string;
  /** Set when this run has written it, and it would not be written now. */
  readonly undo?: Write;
};

export const stepFor = (kind: Step['kind'], name: string, decision: Decision): Step => ({
  key: `${kind} ${name}`,
  kind,
  name,
  ...decision,
});
