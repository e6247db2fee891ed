import { escapeText } from '../../../../lib/escape.ts';
import { ALL_PUBLISHED } from '../../../../lib/records/endpoint-conditions.ts';
import { SERVICES } from '../../../../lib/records/service.ts';
import { some } from '../../../../lib/words.ts';
import type { OperatorContext } from '../../../runtime/context.ts';
import type { Refusal } from '../refusal.ts';
import { type Finding, reportOnService } from '../services.ts';
import type { Answer, EndpointCaches } from './index.ts';

const LONGEST_MESSAGE = 1000;
/** A server's words can differ with each try. Each change is a write to the Service, which brings another try. */
const QUOTING_REASONS = ['WriteRefused', 'Unreachable'];
const QUOTE_KEPT_MS = 5 * 60_000;

export const findingAbout = ({ reason, message }: Refusal): Finding => ({
  status: 'False',
  reason,
  message: escapeText(message).slice(0, LONGEST_MESSAGE).toWellFormed(),
});

/** `published` says where. It holds no count, or each pod's change would be a write to the Service too. */
export function findingFor({ problem, withheld }: Answer, published: string): Finding {
  if (problem) return findingAbout(problem);
  if (withheld.length === 0) return { status: 'True', reason: ALL_PUBLISHED, message: published };
  const each = withheld.map(({ pod, address, reason }) => `${address} of pod ${pod} (${reason})`);
  const message = `Not published: ${some(each, 3)}. Restart the pod, or ask "whereaboutsctl who ADDRESS"`;
  return { status: 'True', reason: 'AddressWithheld', message: escapeText(message) };
}

/** Tells of each Service in a condition, in warning events, and in a gauge by reason. */
export function serviceReporter(
  context: OperatorContext,
  { services }: Pick<EndpointCaches, 'services'>,
  names: { readonly condition: string; readonly component: string; readonly metric: string },
) {
  const events = context.events(names.component);
  const told = new Map<string, { finding: Finding; atMs: number }>();
  const help = 'Services that name a network, by the reason in their condition.';
  context.metrics.collected(names.metric, help, 'reason', () => [
    [ALL_PUBLISHED, 0],
    ...told.values().map(({ finding }) => [finding.reason, 1] as const),
  ]);

  function steadied(key: string, finding: Finding): Finding {
    const [old, nowMs] = [told.get(key), context.api.clock.now()];
    const isRepeat = old?.finding.reason === finding.reason && QUOTING_REASONS.includes(finding.reason);
    if (isRepeat && nowMs - old.atMs < QUOTE_KEPT_MS) return old.finding;
    told.set(key, { finding, atMs: nowMs });
    return finding;
  }

  /** Without a finding, the condition is removed. */
  return async (key: string, latest: Finding | undefined): Promise<void> => {
    const finding = latest && steadied(key, latest);
    if (!finding) told.delete(key);
    const service = services.get(key);
    if (!service) return;
    if (finding && finding.reason !== ALL_PUBLISHED)
      events.record(SERVICES, service.metadata, { type: 'Warning', ...finding });
    await reportOnService(context.api, service, names.condition, finding);
  };
}
