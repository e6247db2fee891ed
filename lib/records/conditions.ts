import type { Condition } from '../kube/resource.ts';

/** The conditions with one of them set. Its transition time moves only when its status does. */
export function withCondition(
  conditions: readonly Condition[] | undefined,
  wanted: Omit<Condition, 'lastTransitionTime'>,
  nowMs: number,
): Condition[] {
  const list = conditions ?? [];
  const old = list.find(({ type }) => type === wanted.type);
  const now = new Date(nowMs).toISOString().replace(/\.\d+Z$/, 'Z');
  const condition = {
    ...wanted,
    lastTransitionTime: old?.status === wanted.status ? old.lastTransitionTime : now,
  };
  return old ? list.map((each) => (each === old ? condition : each)) : [...list, condition];
}
