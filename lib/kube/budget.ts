import { ApiError } from './api-error.ts';
import type { Clock } from './transport.ts';

/** How long a piece of work may keep trying. */
export interface Budget {
  /** On the clock's scale. */
  readonly deadlineMs: number;
  /** Failures in a row after which one request gives up. */
  readonly attempts?: number;
  /** True once nobody waits for the result. No request starts after that; one in flight runs to its end. */
  readonly abandoned?: () => boolean;
  /** Asked before a request is sent again. */
  readonly mayRepeat?: () => boolean;
}

/** The reason to stop, if there is one. */
export function overrun(budget: Budget, clock: Clock, doing: string): ApiError | undefined {
  if (budget.abandoned?.()) return new ApiError('unavailable', `the caller has gone: did not ${doing}`);
  if (clock.now() >= budget.deadlineMs) return new ApiError('unavailable', `ran out of time to ${doing}`);
  return undefined;
}

const CALLER_POLL_MS = 250;

/** Waits for `ms`, unless the budget ends first. */
export async function pauseWithin(budget: Budget, clock: Clock, ms: number): Promise<void> {
  const stepMs = budget.abandoned ? CALLER_POLL_MS : Infinity;
  let leftMs = Math.min(ms, budget.deadlineMs - clock.now());
  for (; leftMs > 0 && !budget.abandoned?.(); leftMs -= stepMs) await clock.sleep(Math.min(leftMs, stepMs));
}

/** Between half and all of a pause that doubles with each failure. */
export function backoffMs(clock: Clock, failures: number, firstMs: number, longestMs: number): number {
  return Math.min(firstMs * 2 ** (failures - 1), longestMs) * (0.5 + clock.random() / 2);
}
