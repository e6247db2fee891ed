import type { Memory } from '../address/memory.ts';
import type { Quotas } from '../address/quotas.ts';
import type { IPPoolClient } from '../ippool/client.ts';
import type { OverlapScanner } from '../ippool/overlap-scanner.ts';
import type { Requester } from '../requester.ts';
import type { WriteObserver } from '../store.ts';
import type { Leads } from './leads.ts';
import type { RollbackSet } from './rollback-set.ts';

/** What all the calls of one process share. */
export interface StoreContext {
  readonly client: IPPoolClient;
  readonly scanner: OverlapScanner;
  readonly memory: Memory;
  readonly observer?: WriteObserver;
}

/** One ADD in progress. */
export interface AddContext extends StoreContext {
  readonly requester: Requester;
  readonly made: RollbackSet;
  readonly leads: Leads;
  readonly quotas: Quotas;
}

/** The ADD has learnt of an address that may be the requester's. It takes back what it made, and starts again. */
export class SearchAgain extends Error {}
