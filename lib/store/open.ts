import { sharedReads } from '../concurrency.ts';
import type { Api } from '../kube/api.ts';
import { listTable } from '../kube/tables.ts';
import { IP_POOLS } from '../records/kinds.ts';
import { Memory } from './address/memory.ts';
import type { AddressRecord } from './allocation.ts';
import type { StoreContext } from './common/add-context.ts';
import { type Backend, listReservations } from './common/reservations.ts';
import { SELECTORS } from './format/labels.ts';
import { addressRecordOf } from './format/reservation.ts';
import { IPPoolClient } from './ippool/client.ts';
import { OverlapScanner } from './ippool/overlap-scanner.ts';
import { type ListPools, removeRemnant } from './ippool/remnants.ts';
import { PoolMigration } from './migration/migrate.ts';
import { storedPool } from './objects.ts';
import type { Store, StoreOptions } from './store.ts';
import { allocate } from './verbs/allocate.ts';
import { makeSticky, transfer } from './verbs/amend.ts';
import { findAt, findOwned, findVacancy } from './verbs/find.ts';
import { release } from './verbs/release.ts';
import { restore } from './verbs/restore.ts';

export function openStore(api: Api, namespace: string, options?: StoreOptions): Store {
  const client = IPPoolClient.open(api, namespace, options);
  return storeOn({
    client,
    scanner: new OverlapScanner(),
    memory: new Memory(),
    observer: options?.observer,
    listPools: sharedReads((its) => listTable(api, IP_POOLS, storedPool, its)),
    listOnNode: sharedReads((node) => recordsOnNode(client, node, true)),
  });
}

interface Context extends StoreContext {
  readonly listPools: ListPools;
  readonly listOnNode: (node: string) => Promise<AddressRecord[]>;
}

const recordsOnNode = async (backend: Backend, node: string, cached: boolean): Promise<AddressRecord[]> =>
  (await listReservations(backend, { labelSelector: SELECTORS.node(node), cached })).map(addressRecordOf);

function storeOn(context: Context): Store {
  const { client } = context;
  return {
    api: client.api,
    namespace: client.namespace,
    within: (budget) => storeOn({ ...context, client: client.within(budget) }),
    allocate: (requester, requests, commit) => allocate(context, requester, requests, commit),
    findVacancy: (source, except) => findVacancy(context, source, except),
    findAt: (pool, address) => findAt(client, pool, address),
    findOwned: (pool, wanted) => findOwned(client, pool, wanted),
    findOnNode: (node, options) =>
      options?.cached ? context.listOnNode(node) : recordsOnNode(client, node, false),
    transfer: (allocation, to) => transfer(client, allocation, to),
    makeSticky: (allocation) => makeSticky(client, allocation),
    release: (request) => release(context, request),
    restore: (request) => restore(client, request),
    removeRemnant: (remnant, confirm) => removeRemnant(client, context.listPools, remnant, confirm),
    createPoolObject: (pool) =>
      client.changePool(pool, () => undefined, { allocates: true, onlyReads: true }),
    migrate: (request) => new PoolMigration(client, request).run(),
  };
}
