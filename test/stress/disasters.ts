// What `--disasters` does to the records while pods come and go.
import { setTimeout as sleep } from 'node:timers/promises';
import { type Json, RESERVATIONS } from '../harness/client.ts';
import { eventually } from '../harness/eventually.ts';
import type { Random } from '../simulation/random.ts';
import type { Tenure } from './ledger.ts';
import { persist, type Runtime } from './runtime.ts';
import type { Tally } from './tally.ts';
import type { Disaster } from './windows.ts';
import { revived, type Scene, straddling } from './workload.ts';

const CALLS_PER_ROUND = 2500;
/** Most pods live for seconds, so few of those in a snapshot would still run when it is restored. */
const STRADDLING_PODS = 16;
const OWNER_KINDS = ['pods', 'statefulsets', 'ipamclaims'];

export type Stage = {
  runtime: Runtime;
  random: Random;
  newScene: () => Scene;
  /** Whether the life that made this pod may still use its name. */
  isNameInUse: (pod: string) => boolean;
  /** Resolves when every address that a disaster hit is recorded, or is a duplicate, or has run out of time. */
  calm: () => Promise<void>;
};

/** Each kind of disaster once in each equal part of the run, one at a time. */
export async function bringDisasters(stage: Stage, tally: Tally, calls: number) {
  const kinds = Object.entries({
    'a pool deleted': () => deletePool(stage, { pool: true }),
    "a pool's reservations deleted": () => deletePool(stage, { reservations: true }),
    'a pool and its reservations deleted': () => deletePool(stage, { pool: true, reservations: true }),
    'single records deleted': () => deleteSingles(stage),
    'etcd restored': () => restoreEtcd(stage),
  });
  const total = kinds.length * Math.ceil(calls / CALLS_PER_ROUND);
  for (let index = 0; index < total; index++) {
    while (stage.runtime.calls < (calls * (index + 1)) / (total + 1)) await sleep(20);
    const [what, strike] = kinds[index % kinds.length];
    tally.count(`disaster: ${what}`);
    await strike();
    await stage.calm();
  }
}

async function befall({ runtime }: Stage, disaster: Disaster, damage: () => Promise<unknown>) {
  console.log(`Disaster: ${disaster.what}`);
  runtime.ledger.strike(disaster);
  await damage();
  disaster.endedMs = Date.now();
}

const someTenure = ({ runtime, random }: Stage, fits: (tenure: Tenure) => boolean = () => true) =>
  eventually(() => random.pick(runtime.ledger.tenures.filter(fits)) ?? false) as Promise<Tenure>;

const isReserved = ({ reservations }: Tenure) => reservations.length > 0;

async function deletePool(stage: Stage, { pool = false, reservations = false }) {
  const { runtime } = stage;
  const { pool: name } = await someTenure(stage, reservations ? isReserved : undefined);
  const inPool = runtime.ledger.tenures.filter((each) => each.pool === name);
  const names = reservations ? inPool.flatMap((each) => each.reservations) : [];
  const what = `${[pool && 'the pool', reservations && 'the reservations of'].filter(Boolean).join(' and ')} ${name} deleted`;
  const hits = (tenure: Tenure) =>
    (pool && tenure.pool === name) || tenure.reservations.some((each) => names.includes(each));
  await befall(stage, { what, hits }, () =>
    Promise.all([
      pool && runtime.remove('ippools', name),
      ...names.map((each) => runtime.remove(RESERVATIONS, each)),
    ]),
  );
}

/** One address loses its entry, one its reservation, and one both. */
async function deleteSingles(stage: Stage) {
  const { runtime } = stage;
  const [first, second, both] = await Promise.all([
    someTenure(stage),
    someTenure(stage, isReserved),
    someTenure(stage, isReserved),
  ]);
  const [entries, names] = [
    [first, both],
    [...second.reservations, ...both.reservations],
  ];
  const hits = (tenure: Tenure) =>
    entries.some(({ pool, key }) => pool === tenure.pool && key === tenure.key) ||
    tenure.reservations.some((each) => names.includes(each));
  const removeEntry = ({ pool, key }: Tenure) =>
    persist(() => runtime.fleet.ns.patch('ippools', pool, { spec: { allocations: { [key]: null } } }), 404);
  const what = `records of ${[first, second, both].map(({ address }) => address).join(', ')} deleted`;
  await befall(stage, { what, hits }, () =>
    Promise.all([...entries.map(removeEntry), ...names.map((each) => runtime.remove(RESERVATIONS, each))]),
  );
}

/** By Kubernetes' procedure, with the API server stopped. No object changes while a snapshot is taken or restored. */
async function restoreEtcd(stage: Stage) {
  const { runtime, newScene } = stage;
  const { fleet, ledger, gate } = runtime;
  const alone = <T>(work: () => Promise<T>) => fleet.servers.close(() => gate.close(work));
  const restarts = await Promise.all(Array.from({ length: STRADDLING_PODS }, () => straddling(newScene())));

  const [path, saved, snapshot] = await alone(async () => {
    const [owners, fromMs] = [await listOwners(runtime), Date.now()];
    return [await fleet.controlPlane.snapshot(), owners, { fromMs, toMs: Date.now() }] as const;
  });
  const stops = await Promise.all(restarts.map((restart) => restart()));

  const hits = (tenure: Tenure) =>
    tenure.grantedMs >= snapshot.fromMs || ledger.windows.wasExposed(tenure, snapshot.fromMs);
  const chores = await alone(async () => {
    const current = await listOwners(runtime);
    const vanished = [...current.values()].filter(({ uid }) => !saved.has(uid));
    const stopVanished = vanished.flatMap(({ kind, uid }) => (kind === 'pods' ? runtime.vanish(uid) : []));
    const what = `etcd taken back ${Math.round((Date.now() - snapshot.fromMs) / 1000)} s`;
    await befall(stage, { what, hits, snapshot }, () => fleet.controlPlane.restore(path));

    const stopping = stopVanished.map((stop) => stop());
    const { ns } = fleet;
    // Whoever made a StatefulSet or a claim applies it again.
    for (const { kind, object } of vanished.filter((each) => each.kind !== 'pods'))
      await persist(
        () => ns.create(kind, { metadata: { name: object.metadata.name }, spec: object.spec }),
        409,
      );
    const lives = await Promise.all(
      [...saved.values()].map((owner) => resume(stage, owner, current.has(owner.uid))),
    );
    return [...stopping, ...lives.map((life) => life?.())];
  });
  await Promise.all(chores);
  await stage.calm();
  await Promise.all(stops.map((stop) => stop()));
}

type Owner = { kind: string; uid: string; object: Json };

async function listOwners({ fleet }: Runtime) {
  const owners = new Map<string, Owner>();
  for (const kind of OWNER_KINDS)
    for (const object of await persist(() => fleet.ns.list(kind)))
      owners.set(object.metadata.uid, { kind, uid: object.metadata.uid, object });
  return owners;
}

/**
 * Kubelet reports a surviving pod's phase again, though nobody rewrites its network status. Of the pods that have come
 * back from the dead, it starts those that are not deleted again at once. Gives such a pod's life.
 */
async function resume(
  { runtime, newScene, isNameInUse }: Stage,
  { kind, uid, object }: Owner,
  survives: boolean,
) {
  const { ns } = runtime.fleet;
  const { name, deletionTimestamp } = object.metadata;
  const pod = runtime.pods.get(uid);
  if (survives) {
    if (pod?.phase && pod.phase !== object.status.phase)
      await persist(() => ns.setPodStatus(name, { phase: pod.phase }));
    return undefined;
  }
  const isPlain = pod?.selections?.every(({ lasting }) => !lasting);
  if (pod && isPlain && !deletionTimestamp && object.status.phase !== 'Failed' && !isNameInUse(name))
    return () => revived(newScene(), pod);
  await persist(() => ns.delete(kind, name), 404);
  return undefined;
}
