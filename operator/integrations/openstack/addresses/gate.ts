// The readiness gate: a pod that asks for it is unready until its traffic is allowed.
import { parseAddress } from '../../../../lib/address/address.ts';
import { includes } from '../../../../lib/address/spans.ts';
import type { Condition } from '../../../../lib/kube/resource.ts';
import type { NamedPool } from '../../../../lib/pools/pool.ts';
import { withCondition } from '../../../../lib/records/conditions.ts';
import { keyOf } from '../../../../lib/records/names.ts';
import { READINESS_GATE } from '../../../../lib/records/openstack.ts';
import { PODS } from '../../../../lib/records/pod.ts';
import { some } from '../../../../lib/words.ts';
import type { OperatorContext } from '../../../runtime/context.ts';
import type { Cache } from '../../../runtime/watch-cache.ts';
import type { Finding } from '../../common/services.ts';
import type { Problem } from '../problem.ts';
import type { Verdict } from './converge.ts';
import { WAITING } from './pair-plan.ts';
import type { PlacedPod, Report } from './pods.ts';

const AFTER_CONFLICT_MS = 200;

export function mayHaveGiven({ ranges }: NamedPool, report: Report): boolean {
  const address = parseAddress(report.address);
  return ranges.some(
    ({ subnet, bounds }) => subnet.family === address?.family && includes([bounds], address.value),
  );
}

export class ReadinessGate {
  readonly #context: OperatorContext;
  readonly #pods: Cache<PlacedPod>;
  readonly #pools: () => readonly NamedPool[];
  readonly #queue;
  readonly #events;
  /** By pool and then by pod. */
  readonly #verdicts = new Map<string, ReadonlyMap<string, readonly Verdict[]>>();

  /** `pools` gives those that name OpenStack. */
  constructor(context: OperatorContext, pods: Cache<PlacedPod>, pools: () => readonly NamedPool[]) {
    this.#context = context;
    this.#pods = pods;
    this.#pools = pools;
    this.#queue = context.queue('openstack-gate', (key) => this.#reconcile(key));
    this.#events = context.events('openstack-controller');
    pods.onChange(({ key, now }) => now?.gate && this.#queue.add(key));
  }

  take(pool: string, verdicts: readonly Verdict[] | undefined): void {
    if (verdicts)
      this.#verdicts.set(
        pool,
        Map.groupBy(verdicts, ({ pod }) => keyOf(pod)),
      );
    else this.#verdicts.delete(pool);
    for (const { pod, problem } of verdicts ?? [])
      if (problem && problem.reason !== WAITING)
        this.#events.record(PODS, pod, { type: 'Warning', ...problem });
    for (const [key, { gate }] of this.#pods.entries()) if (gate) this.#queue.add(key);
  }

  /** Undefined leaves the condition as it is. */
  #findingFor(pod: PlacedPod): Finding | undefined {
    if (pod.reports.length === 0) return undefined;
    const macAt = ({ reports }: PlacedPod, at: string) => reports.find(({ address }) => address === at)?.mac;
    const verdicts = [...this.#verdicts.values()]
      .flatMap((byPod) => byPod.get(keyOf(pod)) ?? [])
      .filter(
        (each) => each.pod.uid === pod.uid && macAt(each.pod, each.address) === macAt(pod, each.address),
      );
    const problem = verdicts.find((each) => each.problem)?.problem;
    if (problem) return blocked(problem);
    const pools = this.#pools();
    const concerned = pod.reports.filter((report) => pools.some((pool) => mayHaveGiven(pool, report)));
    const allowed = allowing(concerned);
    const unjudged = concerned.find(({ address }) => !verdicts.some((each) => each.address === address));
    // Pairs stay in force while OpenStack's API is down, so a new leader must not take ready pods out of service.
    if (!unjudged || pod.gate?.message === allowed.message) return allowed;
    const message = `${unjudged.address} is not yet allowed in Neutron: see the conditions of its AddressPool`;
    return blocked({ reason: WAITING, message });
  }

  async #reconcile(key: string): Promise<void> {
    const { api } = this.#context;
    const cached = this.#pods.get(key);
    if (!cached?.gate) return;
    const finding = this.#findingFor(cached);
    if (!finding || (finding.status === cached.gate.status && finding.message === cached.gate.message))
      return;
    const pod = await api.get(PODS, cached.namespace, cached.name);
    if (!pod || pod.metadata.uid !== cached.uid) return;
    const old = pod.status?.conditions as Condition[] | undefined;
    const conditions = withCondition(old, { type: READINESS_GATE, ...finding }, api.clock.now());
    const written = await api.patch(PODS, pod.metadata, { status: { conditions } }, 'status');
    // Kubelet's write may change nothing that the cache keeps, and then brings no other look.
    if (written.kind === 'conflict') this.#queue.add(key, AFTER_CONFLICT_MS);
  }
}

const blocked = (problem: Problem): Finding => ({ status: 'False', ...problem });

/** It names what is allowed, so that it does not pass for a later sandbox's addresses. */
function allowing(reports: readonly Report[]): Finding {
  const names = reports.map(({ address, mac }) => (mac ? `${address} (${mac})` : address));
  const message =
    names.length > 0 ? `Neutron allows ${some(names, 16)}` : 'No address is from an OpenStack pool';
  return { status: 'True', reason: 'Allowed', message };
}
