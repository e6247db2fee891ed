import { sharedReads } from '../concurrency.ts';
import type { Api } from '../kube/api.ts';
import { listTable } from '../kube/tables.ts';
import { IP_POOLS } from '../records/kinds.ts';
import { RollbackSet } from './common/rollback-set.ts';
import { allocate } from './ippool/allocate.ts';
import { makeSticky, transfer } from './ippool/amend.ts';
import { IPPoolClient } from './ippool/client.ts';
import { findAt, findOnNode, findOwned, findVacancy } from './ippool/find.ts';
import { OverlapScanner } from './ippool/overlap-scanner.ts';
import { release } from './ippool/release.ts';
import { type ListPools, removeRemnant } from './ippool/remnants.ts';
import { restore } from './ippool/restore.ts';
import { storedPool } from './objects.ts';
import type { Store, StoreOptions } from './store.ts';

export const openStore = (api: Api, namespace: string, options?: StoreOptions): Store =>
  storeOn(IPPoolClient.open(api, namespace, options), {
    scanner: new OverlapScanner(),
    listPools: sharedReads((its) => listTable(api, IP_POOLS, storedPool, its)),
  });

interface Shared {
  readonly scanner: OverlapScanner;
  readonly listPools: ListPools;
}

const storeOn = (client: IPPoolClient, shared: Shared): Store => ({
  api: client.api,
  namespace: client.namespace,
  within: (budget) => storeOn(client.within(budget), shared),
  allocate: (requester, requests, commit) =>
    allocate({ client, scanner: shared.scanner, requester, made: new RollbackSet() }, requests, commit),
  findVacancy: (source, except) => findVacancy(client, shared.scanner, source, except),
  findAt: (pool, address) => findAt(client, pool, address),
  findOwned: (pool, isWanted) => findOwned(client, pool, isWanted),
  findOnNode: (node) => findOnNode(client, node),
  transfer: (allocation, to) => transfer(client, allocation, to),
  makeSticky: (allocation) => makeSticky(client, allocation),
  release: (request) => release(client, request),
  restore: (request) => restore(client, request),
  removeRemnant: (remnant, confirm) => removeRemnant(client, shared.listPools, remnant, confirm),
});
