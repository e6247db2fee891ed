import type { Layout } from '../../lib/config/network.ts';

/** Everything that decides a run. Any step or fate can be left out, and what remains is still a plan. */
export interface Plan {
  /** `ipam` blocks, by the CNI config's name. */
  readonly networks: Record<string, Record<string, unknown>>;
  /** Their specs, by name. */
  readonly addressPools?: Record<string, Record<string, unknown>>;
  readonly nodes: readonly NodePlan[];
  /** Failures in a row after which a request gives up. A low number stands in for an outage. */
  readonly attempts: number;
  /** The nodes have the fork's role, which can neither update nor list reservations. */
  readonly forkRole?: boolean;
  /** The last sandboxes get no DEL, so the operator must free everything. */
  readonly nodesDie?: boolean;
  /** Seeds what each process leaves to chance, such as where it starts in a range. */
  readonly salt?: number;
  readonly steps: readonly Step[];
  /** By process, request and count. A request that is not listed takes a millisecond each way. */
  readonly fates: Record<string, Fate>;
}

export interface NodePlan {
  readonly agent: boolean;
  readonly journal: boolean;
  /** In its flat file. */
  readonly layout?: Layout;
}

/** Each actor, a pod name, an operator, a restorer or `admin`, takes its own steps in order. */
export type Step = { readonly id: number; readonly actor: string; readonly afterMs: number } & Action;

export type Action =
  | ({ readonly do: 'create' } & PodPlan)
  | ({ readonly do: 'start' } & CallPlan)
  /** `back` counts sandboxes from the newest. */
  | ({ readonly do: 'add' | 'del'; readonly back: number } & CallPlan)
  /** A forgetful runtime leaves out attachments that are in use. */
  | ({ readonly do: 'gc'; readonly forgetful?: boolean } & CallPlan)
  | { readonly do: 'report' | 'finish' | 'delete' | 'scale-down' | 'delete-claim' | 'sweep' }
  /** The pod's node restarts, which ends every process and sandbox on it. */
  | { readonly do: 'reboot' }
  /** `whereaboutsctl release --force` on the first address of the newest sandbox. */
  | { readonly do: 'force' }
  | { readonly do: 'restore'; readonly node: number; readonly overlaps?: boolean }
  | ({ readonly do: 'lose' } & Loss)
  /** With no backup, the store goes back to the start of the run. */
  | { readonly do: 'back-up' | 'roll-back' }
  /** `whereaboutsctl migrate`, on every pool. */
  | { readonly do: 'migrate'; readonly to: Layout }
  /** Edits every node's flat file. */
  | { readonly do: 'set-layout'; readonly to: Layout }
  | { readonly do: 'edit-pool'; readonly how: PoolEdit }
  /** Adds `sticky` to every network. */
  | { readonly do: 'make-sticky' }
  /** Until the next multiple of five minutes, where actors meet again as the operator's waits end. */
  | { readonly do: 'pause' };

export const POOL_EDITS = [
  'drain',
  'open',
  'shrink',
  'grow',
  'reserve',
  'raise-quota',
  'lower-quota',
] as const;
export type PoolEdit = (typeof POOL_EDITS)[number];

export const LOSSES = [
  'everything',
  'pool',
  'reservations',
  'both',
  'entry',
  'reservation',
  'address',
] as const;

export interface Loss {
  /** Every record; a pool, its reservations or both; one address's entry, its reservation or both. */
  readonly what: (typeof LOSSES)[number];
  /** Chooses the pool or the address. */
  readonly pick: number;
}

export interface PodPlan {
  readonly node: number;
  /** The networks of net1, net2 and so on. */
  readonly networks: readonly string[];
  /** The runtime does not pass K8S_POD_UID. */
  readonly withoutUid?: boolean;
  /** Both are for net1. */
  readonly requested?: string;
  readonly claim?: string;
}

export interface CallPlan {
  /** The actor goes on without waiting for the answer. */
  readonly overlaps?: boolean;
  /** The call has its own process even where there is an agent. */
  readonly direct?: boolean;
  /** The runtime then kills the process, or hangs up on the agent. */
  readonly giveUpMs?: number;
}

export interface Fate {
  readonly there?: Delay;
  readonly back?: Delay;
  /**
   * - `error`, `busy`: a 500 or a 429, and nothing happens.
   * - `lost`: the request acts, but its reply is lost.
   * - `late`: the sender sees a failure at once, and the request acts when it arrives.
   * - `killed`, `killed-sending`: the sender dies just before or just after it sends the request.
   */
  readonly fault?: 'error' | 'busy' | 'lost' | 'late' | 'killed' | 'killed-sending';
  /** Writes that a cached read misses. */
  readonly lag?: number;
}

export interface Delay {
  readonly ms: number;
  /** Ends sooner, once the request's object has been written this often. That is when it can do harm. */
  readonly writes?: number;
  /** From the last of those writes to the end. */
  readonly thenMs?: number;
}
