import { isApiError } from '../../../lib/kube/api-error.ts';
import { ALL_PUBLISHED, ENDPOINT_CONDITIONS } from '../../../lib/records/endpoint-conditions.ts';
import type { OperatorContext } from '../../runtime/context.ts';
import { defineController } from '../../runtime/controller.ts';
import type { CachesOf } from '../../runtime/watch-cache.ts';
import {
  type Answer,
  ENDPOINT_CACHES,
  type EndpointCaches,
  MORE_ENDPOINT_CACHES,
  ServiceEndpoints,
} from '../common/endpoints/index.ts';
import { findingAbout, findingFor, serviceReporter } from '../common/endpoints/reporter.ts';
import { Refusal } from '../common/refusal.ts';
import { OwnSlices, SLICE_CACHE } from './own-slices.ts';
import { SliceWriter } from './writer.ts';

const NAME = 'services';
const WORKERS = 8;
/** An event is kept for an hour, so a lasting fault is told again. */
const REMIND_MS = 5 * 60_000;
const MORE_CACHES = { ...MORE_ENDPOINT_CACHES, slices: SLICE_CACHE };

/** Keeps EndpointSlices of the pods' addresses on the secondary network that a Service names. */
export const services = defineController({
  name: NAME,
  caches: ENDPOINT_CACHES,
  moreCaches: MORE_CACHES,
  start,
});

function start(context: OperatorContext, caches: EndpointCaches & CachesOf<typeof MORE_CACHES>): void {
  const queue = context.queue(NAME, reconcile, WORKERS);
  const endpoints = new ServiceEndpoints(context, NAME, caches, (key) => queue.add(key));
  const slices = new OwnSlices(caches.slices, (key) => queue.add(key));
  const writer = new SliceWriter(context, slices);
  const count = endpointGauge(context);
  const report = serviceReporter(context, caches, {
    condition: ENDPOINT_CONDITIONS[NAME],
    component: 'whereabouts-services',
    metric: 'whereabouts_services',
  });

  async function reconcile(key: string): Promise<void> {
    if (caches.slices.state !== 'listed') throw new Error('the operator cannot list endpointslices');
    const lagMs = slices.lagMs(key);
    if (lagMs > 0) {
      queue.add(key, lagMs);
      return;
    }
    const answer = await endpoints.of(key);
    count(key, answer);
    try {
      await writer.write(key, answer);
    } catch (error) {
      slices.expectNothing(key);
      if (answer && isApiError(error, 'refused', 'rejected'))
        await report(key, findingAbout(new Refusal('WriteRefused', error.message)));
      throw error;
    }
    // In case a write has lost to a change that the watch never shows.
    const echoMs = slices.lagMs(key);
    if (echoMs > 0) queue.add(key, echoMs);
    const finding = answer && findingFor(answer, "The pods' addresses are in EndpointSlices");
    if (finding && finding.reason !== ALL_PUBLISHED) queue.add(key, REMIND_MS);
    await report(key, finding);
  }
}

function endpointGauge({ metrics }: OperatorContext) {
  const counts = new Map<string, Record<string, number>>();
  const help = "Addresses of the Services' pods: ready, not_ready, or withheld for want of a record.";
  metrics.collected('whereabouts_service_endpoints', help, 'state', () =>
    [{ ready: 0, not_ready: 0, withheld: 0 }, ...counts.values()].flatMap((each) => Object.entries(each)),
  );
  return (key: string, answer: Answer | undefined): void => {
    if (!answer) return void counts.delete(key);
    const ready = answer.endpoints.filter((each) => each.ready).length;
    counts.set(key, { ready, not_ready: answer.endpoints.length - ready, withheld: answer.withheld.length });
  };
}
