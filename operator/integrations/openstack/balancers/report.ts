import { OCTAVIA_CONDITION } from '../../../../lib/records/openstack.ts';
import { type Service, SERVICES } from '../../../../lib/records/service.ts';
import type { OperatorContext } from '../../../runtime/context.ts';
import { type Finding, reportOnService } from '../../common/services.ts';
import type { Problem } from '../problem.ts';

const LONGEST_MESSAGE = 1000;
const STATES = ['ready', 'pending', 'failed'] as const;

/** How one look at a Service ended. */
export interface Outcome {
  readonly waitMs: number;
  /** What is under way. */
  readonly doing?: string;
  readonly problem?: Problem;
  /** The VIP of a complete balancer, or none once it is gone. Undefined leaves what is published. */
  readonly vips?: readonly string[];
}

/** Tells of each balancer in its Service's status, in events and in a gauge. */
export class BalancerReporter {
  readonly #context: OperatorContext;
  readonly #events;
  readonly #states = new Map<string, (typeof STATES)[number]>();

  constructor(context: OperatorContext) {
    this.#context = context;
    this.#events = context.events('openstack-controller');
    context.metrics.collected(
      'whereabouts_openstack_balancers',
      'Services of the Octavia class.',
      'state',
      () => [
        ...STATES.map((state) => [state, 0] as const),
        ...this.#states.values().map((state) => [state, 1] as const),
      ],
    );
  }

  async report(key: string, service: Service, { doing, problem, vips }: Outcome): Promise<void> {
    const old = service.status?.conditions?.find(({ type }) => type === OCTAVIA_CONDITION);
    const isServing = old?.status === 'True' && !service.metadata.deletionTimestamp;
    this.#states.set(key, problem ? 'failed' : doing && !isServing ? 'pending' : 'ready');
    // Members change all the time, and the balancer serves meanwhile.
    if (!problem && doing && isServing && !vips) return;
    const finding = findingFor({ doing, problem, vips });
    if (problem) this.#events.record(SERVICES, service.metadata, { type: 'Warning', ...finding });
    else if (!doing && !isServing)
      this.#events.record(SERVICES, service.metadata, { type: 'Normal', ...finding });
    // With the mode VIP, kube-proxy would answer for the address itself, and bypass the balancer.
    const status = vips && { loadBalancer: { ingress: vips.map((ip) => ({ ip, ipMode: 'Proxy' })) } };
    await reportOnService(this.#context.api, service, OCTAVIA_CONDITION, finding, status);
  }

  forget(key: string): void {
    this.#states.delete(key);
  }
}

function findingFor({ doing, problem, vips = [] }: Omit<Outcome, 'waitMs'>): Finding {
  if (!problem && doing) return { status: 'False', reason: 'Provisioning', message: doing };
  if (!problem)
    return { status: 'True', reason: 'BalancerReady', message: `The balancer is ACTIVE at ${vips.join()}` };
  // A request's ID would make each try a new message, and so a write that brings the next try at once.
  const message = problem.message
    .replace(/req-[-\da-f]*/g, 'req')
    .slice(0, LONGEST_MESSAGE)
    .toWellFormed();
  return { status: 'False', reason: problem.reason, message };
}
