import { isDeepStrictEqual } from 'node:util';
import { placeInSet } from '../../../lib/cleanup/verdict.ts';
import type { ClaimFacts, PodFacts, SetFacts } from '../../../lib/inventory/facts.ts';
import { keyOf } from '../../../lib/records/names.ts';
import { ownersIn } from '../../../lib/store/listing.ts';
import { claimRef, type Owner } from '../../../lib/store/owner.ts';
import type { Change } from '../../runtime/watch-cache.ts';
import { repairNow } from './owned-records.ts';
import type { Parts } from './parts.ts';
import type { PoolReconciler } from './pools.ts';

/** Changes are gathered for this long. Most often the runtime's DEL has freed the address by then. */
const GATHER_MS = 750;
const KEY = 'owners';

class ChangedOwners {
  readonly podrefs = new Set<string>();
  readonly sets = new Set<string>();

  get isEmpty(): boolean {
    return this.podrefs.size + this.sets.size === 0;
  }

  includes(owner: Owner): boolean {
    if (this.podrefs.has(owner.ref)) return true;
    const place = owner.kind === 'stateful-pod' ? placeInSet(owner.pod) : undefined;
    return place !== undefined && this.sets.has(keyOf(place.set));
  }
}

/** Has the pools of a pod, claim or StatefulSet looked at when it changes. An event itself costs a set insertion. */
export function watchOwners(parts: Parts, pools: PoolReconciler): void {
  const { context, view, rules } = parts;
  const { grace, policy } = rules;
  const now = () => context.api.clock.now();
  /** Those who may have lost their addresses, and those whose change can wait for a quiet moment. */
  let gathered = { leaving: new ChangedOwners(), stirring: new ChangedOwners() };

  const queue = context.queue('owner', async () => {
    const { leaving, stirring } = gathered;
    gathered = { leaving: new ChangedOwners(), stirring: new ChangedOwners() };
    if (!leaving.isEmpty) await view.copies.refresh();
    for (const [key, copy] of view.copies) {
      const has = (owners: ChangedOwners) =>
        !owners.isEmpty && ownersIn(copy).some((each) => owners.includes(each));
      if (has(leaving)) pools.lookSoon(key, 0);
      else if (has(stirring)) pools.lookSoon(key);
    }
    const snapshot = view.snapshot();
    const ofSets =
      leaving.sets.size > 0 ? view.records.holders().filter((each) => leaving.includes(each)) : [];
    const refs = new Set([...leaving.podrefs, ...ofSets.map(({ ref }) => ref)]);
    const owned = [...refs].flatMap((ref) => view.records.ownedBy(ref));
    try {
      if (snapshot) await repairNow(parts, owned, snapshot);
    } finally {
      // So that a repair which has failed, or must wait, is not left to the next sweep.
      for (const { namespace, pool } of owned) pools.lookSoon(keyOf({ namespace, name: pool.name }));
    }
  });

  const isLeaving = (pod: PodFacts | undefined): boolean =>
    !pod ||
    pod.phase === 'finished' ||
    (pod.terminating && policy.cleanupTerminatingPods) ||
    (pod.disrupted && policy.cleanupDisruptedPods);

  function podChanged({ key, old, now: pod }: Change<PodFacts>): void {
    const known = pod ?? old;
    if (!known || isDeepStrictEqual(old, pod)) return;
    if (known.staticUid !== undefined) grace.sawMirror(key, now());
    // The first sweep looks at all of the first list.
    if (view.pods.state === 'loading') return;
    if (!old || (pod && !isDeepStrictEqual(old.interfaces, pod.interfaces))) grace.restartWaits(key);
    const { podrefs } = isLeaving(pod) ? gathered.leaving : gathered.stirring;
    podrefs.add(key);
    for (const name of known.claims?.values() ?? []) podrefs.add(claimRef({ ...known, name }));
    queue.add(KEY, GATHER_MS);
  }

  function claimChanged({ key, old, now: claim }: Change<ClaimFacts>): void {
    const known = claim ?? old;
    if (!known) return;
    // Only a change that we saw can end a retention: after a broken watch, the last state may not be the final one.
    if (known.retain || old?.retain) grace.sawPolicy(key, known.retain, now());
    else if (!old) grace.sawPolicy(key, undefined, now());
    const urgent = !claim || (old && old.retain !== claim.retain);
    (urgent ? gathered.leaving : gathered.stirring).podrefs.add(claimRef(known));
    queue.add(KEY, GATHER_MS);
  }

  function setChanged({ key, old, now: set }: Change<SetFacts>): void {
    if (!old || isDeepStrictEqual(old, set)) return;
    gathered.leaving.sets.add(key);
    queue.add(KEY, GATHER_MS);
  }

  view.pods.onChange(podChanged);
  view.claims.onChange(claimChanged);
  view.statefulSets.onChange(setChanged);
}
