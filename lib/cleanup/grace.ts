import type { GracePeriod, Finding } from './finding.ts';

/** How long evidence that may be only late must last. */
export const GRACE_MS = 5 * 60_000;
/** Long enough for a wait to end and be acted on. */
const LAST_WORD_MS = 12 * GRACE_MS;

/** What one audit passes on to the next. Losing it only makes a wait start again. */
export class GraceTracker {
  readonly #periods = new Map<string, Map<string, GracePeriod>>();
  readonly #mirrors = new Map<string, number>();
  readonly #policies = new Map<string, { retain: boolean; atMs: number }>();

  /** `scope` is what the evidence was found in: a pool's key, or `REMNANTS`. */
  periodFor(scope: string, key: string, podref: string, nowMs: number): GracePeriod {
    return this.#periods.get(scope)?.get(key) ?? { key, podref, dueMs: nowMs + GRACE_MS };
  }

  /** Keeps the waits of these findings running, and ends every other in the scope. */
  note(scope: string, findings: readonly Finding[]): void {
    const periods = findings.flatMap(({ gracePeriod: each }) => (each ? [[each.key, each] as const] : []));
    if (periods.length > 0) this.#periods.set(scope, new Map(periods));
    else this.#periods.delete(scope);
  }

  /** A pod has appeared or changed its word, which two audits might both miss. */
  restartWaits(podref: string): void {
    for (const periods of this.#periods.values()) {
      for (const each of periods.values()) if (each.podref === podref) periods.delete(each.key);
    }
  }

  /** Records that carry no UID cannot show that their pod is static. A mirror that was seen does. */
  sawMirror(podref: string, nowMs: number): void {
    this.#mirrors.set(podref, nowMs);
  }

  hadMirror(podref: string): boolean {
    return this.#mirrors.has(podref);
  }

  /** A claim may be deleted right after its policy was changed, before the pool has the change. */
  sawPolicy(claimKey: string, retain: boolean | undefined, nowMs: number): void {
    if (retain === undefined) this.#policies.delete(claimKey);
    else this.#policies.set(claimKey, { retain, atMs: nowMs });
  }

  lastPolicy(claimKey: string): boolean | undefined {
    return this.#policies.get(claimKey)?.retain;
  }

  expire(nowMs: number): void {
    const oldestMs = nowMs - LAST_WORD_MS;
    for (const [key, atMs] of this.#mirrors) if (atMs < oldestMs) this.#mirrors.delete(key);
    for (const [key, { atMs }] of this.#policies) if (atMs < oldestMs) this.#policies.delete(key);
  }
}

export const REMNANTS = '';
