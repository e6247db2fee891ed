import { formatAddress } from '../../../lib/address/address.ts';
import { nameOf } from '../../../lib/records/names.ts';
import {
  ADDRESS_CONDITION,
  BALANCER_CLASSES,
  keeperFor,
  type Service,
  SERVICES,
} from '../../../lib/records/service.ts';
import type { Allocation } from '../../../lib/store/allocation.ts';
import { defineController } from '../../runtime/controller.ts';
import { BALANCER_CACHES, BalancerAddresses } from '../common/balancer-addresses.ts';
import { isAmong, publishedBy } from '../common/balancer-wish.ts';
import { Refusal } from '../common/refusal.ts';
import { type Finding, reportOnService, SERVICE_CACHE } from '../common/services.ts';
import { handoverPatch } from './handover.ts';

const NAME = 'load-balancers';

const textsOf = (allocations: readonly Allocation[]): string[] =>
  allocations.map(({ address }) => formatAddress(address));

/** Gives each Service of type LoadBalancer that names a pool its addresses. Another program announces them. */
export const loadBalancers = defineController({
  name: NAME,
  caches: BALANCER_CACHES,
  moreCaches: { services: SERVICE_CACHE },
  start(context, caches) {
    const { api, flags } = context;
    const events = context.events('load-balancer-controller');
    const states = new Map<string, 'assigned' | 'waiting'>();
    const queue = context.queue(NAME, reconcile);
    const addresses = new BalancerAddresses(context, caches, NAME, (key) => queue.add(key));
    context.metrics.collected(
      'whereabouts_load_balancer_services',
      'Services that ask for an address from a pool.',
      'state',
      () => [['assigned', 0], ['waiting', 0], ...states.values().map((state) => [state, 1] as const)],
    );

    async function reconcile(key: string): Promise<void> {
      const service = caches.services.get(key);
      if (service && keeperFor(service) === NAME) {
        if (!service.metadata.deletionTimestamp) await assign(key, service);
        return;
      }
      states.delete(key);
      const announced = textsOf(await addresses.release(key));
      if (announced.length > 0) queue.add(key, flags.reconcileIntervalMs);
      if (!service || keeperFor(service)) return;
      const message = `${announced.join(', ')} stays recorded until the Service no longer shows it`;
      await publish(
        service,
        [],
        announced.length > 0 ? { status: 'False', reason: 'StillAnnounced', message } : undefined,
      );
    }

    async function assign(key: string, service: Service): Promise<void> {
      try {
        const given = textsOf(await addresses.ensure(service));
        const found = { reason: 'AddressAssigned', message: `It has ${given.join(' and ')}` };
        states.set(key, 'assigned');
        if (!service.status?.conditions?.some(({ message }) => message === found.message))
          events.record(SERVICES, service.metadata, { type: 'Normal', ...found });
        await publish(service, given, { status: 'True', ...found });
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        const { reason, message } = error;
        states.set(key, 'waiting');
        events.record(SERVICES, service.metadata, { type: 'Warning', reason, message });
        queue.add(key, flags.reconcileIntervalMs);
        // It keeps what it has, but an address whose record is lost may be another's by now.
        const owned = await addresses.owned(nameOf(service));
        const kept = owned.filter(
          ({ address, state }) => state === 'attached' && isAmong(publishedBy(service), address),
        );
        await publish(service, textsOf(kept), { status: 'False', reason, message });
      }
    }

    /** One write. It brings another look, which makes the next. */
    async function publish(service: Service, given: readonly string[], finding: Finding | undefined) {
      const isOurs = service.spec?.loadBalancerClass === BALANCER_CLASSES.pool;
      const annotations = handoverPatch(service, flags.announcer, isOurs ? [] : given);
      const status = isOurs ? { loadBalancer: { ingress: given.map((ip) => ({ ip })) } } : {};
      if (annotations) await api.patch(SERVICES, service.metadata, { metadata: { annotations } });
      else await reportOnService(api, service, ADDRESS_CONDITION, finding, status);
    }

    caches.services.onChange(({ key }) => queue.add(key));
    // A pool may have been made or widened, or have room again.
    caches.addressPools.onChange(() => {
      for (const [key, state] of states) if (state === 'waiting') queue.add(key);
    });
  },
});
