import type { Store } from '../store/store.ts';
import type { WatchedPools } from './catalog.ts';
import type { Journal } from './journal/journal.ts';
import type { WatchedPods } from './pods.ts';

/** What every verb works with. The store is already inside the call's budget. */
export interface Context {
  readonly store: Store;
  readonly journal: Journal;
  readonly node: string;
  /** The host path by which a later DEL can reach the same records. */
  readonly kubeconfig: string;
  readonly warn: (message: string) => void;
  readonly watchedPods?: WatchedPods;
  readonly watchedPools?: WatchedPools;
}
