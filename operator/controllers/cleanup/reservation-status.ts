import type { PoolAudit } from '../../../lib/cleanup/audit-pool.ts';
import { RESERVATIONS } from '../../../lib/records/kinds.ts';
import { keyOf, nameOf } from '../../../lib/records/names.ts';
import type { OperatorContext } from '../../runtime/context.ts';
import { withProgress } from '../../runtime/status.ts';
import { type Activity, PATIENCE_MS } from './activity.ts';
import { StatusWriter } from './status-writer.ts';
import type { View } from './view.ts';

const WRITES_AT_ONCE = 4;
/** The pause between writes in a cluster that is never quiet. */
const TRICKLE_MS = 1000;
const KEY = 'status';
const VALIDATED = { state: 'ready', reason: 'Validated', message: 'Its pool entry and owner agree' } as const;

/** Gives the function that has a pool's sound reservations marked Ready: once each, and while no pool is busy. */
export function reservationStatus(context: OperatorContext, view: View, activity: Activity) {
  const { clock } = context.api;
  const writer = new StatusWriter(context, RESERVATIONS);
  const waiting = new Map<string, { version: string | undefined; sinceMs: number }>();

  async function write(key: string, version: string | undefined): Promise<void> {
    const object = view.reservations.get(key)?.object;
    if (object && object.metadata.resourceVersion === version) {
      const conditions = withProgress(object.status?.conditions, VALIDATED, clock.now());
      await writer.write(object.metadata, { conditions });
    }
    waiting.delete(key);
  }

  const queue = context.queue('reservation', async () => {
    if (!writer.possible) waiting.clear();
    const [oldest] = waiting.values();
    if (!oldest) return;
    const busy = activity.waitMs() > 0;
    const count = busy ? Number(clock.now() - oldest.sinceMs >= PATIENCE_MS) : WRITES_AT_ONCE;
    const batch = [...waiting.entries().take(count)];
    await Promise.all(batch.map(([key, { version }]) => write(key, version)));
    queue.add(KEY, busy ? TRICKLE_MS : 0);
  });

  return ({ verdicts }: PoolAudit): void => {
    if (!writer.possible) return;
    const sound = verdicts.entries().flatMap(([{ objects }, { kind }]) => (kind === 'keep' ? objects : []));
    for (const metadata of sound) {
      const key = keyOf(nameOf({ metadata }));
      // The cache keeps a status only while it is not Ready.
      if (!view.reservations.get(key)?.object.status) continue;
      waiting.set(key, {
        version: metadata.resourceVersion,
        sinceMs: waiting.get(key)?.sinceMs ?? clock.now(),
      });
    }
    if (waiting.size > 0) queue.add(KEY, TRICKLE_MS);
  };
}
