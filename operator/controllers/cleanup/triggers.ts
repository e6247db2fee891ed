import { isDeepStrictEqual } from 'node:util';
import {
  type ClaimFacts,
  keyOf,
  type Named,
  type PodFacts,
  type SetFacts,
} from '../../../lib/cleanup/facts.ts';
import { placeInSet } from '../../../lib/cleanup/verdict.ts';
import { holdOf } from '../../../lib/records/hold.ts';
import { ownerOf, podrefOf } from '../../../lib/records/owner.ts';
import type { Entry } from '../../../lib/records/pool.ts';
import type { Change } from '../../runtime/watch-cache.ts';
import type { Parts } from './parts.ts';
import type { PoolReconciler } from './pools.ts';

/** Changes are gathered for this long. Most often the runtime's DEL has freed the address by then. */
const GATHER_MS = 750;
const KEY = 'owners';

const claimRef = ({ namespace, name }: Named): string => podrefOf({ kind: 'ipamclaim', namespace, name });

/** Owners that have changed. */
class Owners {
  readonly podrefs = new Set<string>();
  readonly sets = new Set<string>();

  get isEmpty(): boolean {
    return this.podrefs.size + this.sets.size === 0;
  }

  own({ id, podref }: Entry): boolean {
    if (this.podrefs.has(podref)) return true;
    const owner = this.sets.size > 0 && holdOf(id)?.kind === 'sticky' ? ownerOf(podref) : undefined;
    const place = owner && placeInSet(owner);
    return place !== undefined && this.sets.has(keyOf(place.set));
  }
}

/** Has the pools of a pod, claim or StatefulSet looked at when it changes. An event itself costs a set insertion. */
export function watchOwners({ context, view, rules }: Parts, pools: PoolReconciler): void {
  const { memory, policy } = rules;
  const now = () => context.api.clock.now();
  /** Those who may have lost their addresses, and those whose change can wait for a quiet moment. */
  let gathered = { leaving: new Owners(), stirring: new Owners() };

  const queue = context.queue('owner', async () => {
    const { leaving, stirring } = gathered;
    gathered = { leaving: new Owners(), stirring: new Owners() };
    if (!leaving.isEmpty) await view.refreshPools();
    for (const [key, { content }] of view.copies) {
      const has = (owners: Owners) =>
        !owners.isEmpty && content?.entries.values().some((each) => owners.own(each));
      if (has(leaving)) pools.lookSoon(key, 0);
      else if (has(stirring)) pools.lookSoon(key);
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
    if (known.staticUid !== undefined) memory.sawMirror(key, now());
    if (!old || (pod && !isDeepStrictEqual(old.interfaces, pod.interfaces))) memory.restartWaits(key);
    const { podrefs } = isLeaving(pod) ? gathered.leaving : gathered.stirring;
    podrefs.add(key);
    for (const name of known.claims?.values() ?? []) podrefs.add(claimRef({ ...known, name }));
    queue.add(KEY, GATHER_MS);
  }

  function claimChanged({ key, old, now: claim }: Change<ClaimFacts>): void {
    const known = claim ?? old;
    if (!known) return;
    // Only a change that we saw can end a retention: after a broken watch, the last state may not be the final one.
    if (known.retain || old?.retain) memory.sawPolicy(key, known.retain, now());
    else if (!old) memory.sawPolicy(key, undefined, now());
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
