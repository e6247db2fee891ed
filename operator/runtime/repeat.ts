import { setTimeout as sleep } from 'node:timers/promises';

/** Runs `step` until `signal` aborts. Each run says how long to wait before the next. */
export async function repeat(signal: AbortSignal, step: () => number | Promise<number>): Promise<void> {
  while (!signal.aborted) await sleep(await step(), undefined, { signal }).catch(() => undefined);
}
