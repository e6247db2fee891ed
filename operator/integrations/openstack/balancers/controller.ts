import { formatAddress } from '../../../../lib/address/address.ts';
import { OCTAVIA_CONDITION, OCTAVIA_FINALIZER } from '../../../../lib/records/openstack.ts';
import { keeperFor, type Service, SERVICE_ANNOTATIONS, SERVICES } from '../../../../lib/records/service.ts';
import type { Allocation } from '../../../../lib/store/allocation.ts';
import type { OperatorContext } from '../../../runtime/context.ts';
import { setFinalizer } from '../../../runtime/finalizers.ts';
import { BalancerAddresses } from '../../common/balancer-addresses.ts';
import { type EndpointCaches, ServiceEndpoints } from '../../common/endpoints/index.ts';
import { Refusal } from '../../common/refusal.ts';
import { ServerError } from '../../common/server.ts';
import { reportOnService } from '../../common/services.ts';
import type { Site } from '../addresses/site.ts';
import type { Cloud, Connect } from '../cloud/connect.ts';
import { clusterTag, serviceOfBalancer } from '../tags.ts';
import { ServiceBalancer } from './balancer.ts';
import { Pace } from './pace.ts';
import { BalancerReporter, type Outcome } from './report.ts';
import { sitesOf } from './sites.ts';
import { wantedFor } from './wanted.ts';

const NAME = 'openstack';
/** For what needs no request to OpenStack. */
const LOOK_AGAIN_MS = 1000;

export interface ControllerParts {
  readonly connect: Connect;
  readonly clusterId: string;
  readonly siteOf: (pool: string) => Site | undefined;
}

/** Whether Octavia has the address's port, or is to have it. */
export const isVip = ({ owner, state }: Allocation): boolean =>
  owner.kind === 'service' && owner.keeper === NAME && state !== 'retained';

const wantsBalancer = (service: Service | undefined): boolean =>
  service !== undefined && keeperFor(service) === NAME && !service.metadata.deletionTimestamp;

/** Gives each Service of the Octavia class its balancer. */
export class Balancers {
  readonly #context: OperatorContext;
  readonly #caches: EndpointCaches;
  readonly #parts: ControllerParts;
  readonly #queue;
  readonly #reporter: BalancerReporter;
  readonly #endpoints: ServiceEndpoints;
  readonly #addresses: BalancerAddresses;
  /** One for each Service that may have a balancer or a VIP. */
  readonly #paces = new Map<string, Pace>();
  /** Services whose records have changed, whichever integration keeps them. */
  readonly #recorded = new Set<string>();

  constructor(context: OperatorContext, caches: EndpointCaches, parts: ControllerParts) {
    this.#context = context;
    this.#caches = caches;
    this.#parts = parts;
    this.#queue = context.queue('openstack-balancer', (key) => this.#reconcile(key));
    this.#reporter = new BalancerReporter(context);
    this.#endpoints = new ServiceEndpoints(context, NAME, caches, (key) => this.#queue.add(key));
    this.#addresses = new BalancerAddresses(context, caches, NAME, (key) => {
      this.#recorded.add(key);
      this.#queue.add(key);
    });
  }

  /** Finds balancers whose Service went without its finalizer, or before the create had landed. */
  async sweep(): Promise<void> {
    const { connect, clusterId } = this.#parts;
    for (const { name } of await (await connect()).octavia.balancers({ tags: clusterTag(clusterId) })) {
      const key = serviceOfBalancer(clusterId, name);
      if (!key || this.#paces.has(key)) continue;
      this.#paces.set(key, new Pace());
      this.#queue.add(key);
    }
  }

  async #reconcile(key: string): Promise<void> {
    const service = this.#caches.services.get(key);
    const isWanted = wantsBalancer(service);
    if (!isWanted && !(await this.#mayHaveAny(key, service))) {
      await this.#withdraw(key, service);
      return;
    }
    const report = async (outcome: Outcome): Promise<void> => {
      const latest = this.#caches.services.get(key);
      if (latest && latest.metadata.uid === service?.metadata.uid)
        await this.#reporter.report(key, latest, outcome);
      else if (outcome.problem) this.#context.log.warn({ controller: NAME, key }, outcome.problem.message);
    };
    try {
      const outcome = await (service && isWanted ? this.#ensure(key, service) : this.#remove(key, service));
      if (!outcome) return;
      this.#queue.add(key, outcome.waitMs);
      await report(outcome);
    } catch (error) {
      const waitMs = this.#context.flags.reconcileIntervalMs;
      if (error instanceof ServerError)
        await report({ waitMs, problem: { reason: 'SyncFailed', message: error.message } });
      if (!(error instanceof Refusal)) throw error;
      this.#queue.add(key, waitMs);
      await report({ waitMs, problem: error });
    }
  }

  async #ensure(key: string, service: Service): Promise<Outcome | undefined> {
    const { api, flags } = this.#context;
    const answer = await this.#endpoints.of(key);
    const { network, selector } = SERVICE_ANNOTATIONS;
    const noPods = answer
      ? answer.problem
      : new Refusal('InvalidService', `Choose the members with the annotations ${network} and ${selector}`);
    const cloud = await this.#parts.connect();
    const sites = sitesOf(service, this.#caches, this.#parts.siteOf);
    if (typeof sites === 'string')
      return { waitMs: LOOK_AGAIN_MS, doing: `AddressPool ${sites} is being read` };
    const wanted = wantedFor(service, answer?.endpoints ?? [], sites.subnetOf);
    const pace = this.#paces.get(key) ?? new Pace();
    const balancer = this.#balancerFor(key, cloud, pace);
    const found = await balancer.find();
    if (!found && noPods) throw noPods;
    // Only now, so that a Service for which nothing could be made can be deleted without OpenStack.
    if (await setFinalizer(api, SERVICES, service.metadata, OCTAVIA_FINALIZER, true)) return undefined;
    this.#paces.set(key, pace);

    const vipOf = async () => {
      const [allocation] = await this.#addresses.ensure(service);
      if (!allocation) throw new Error(`Service ${key} has no address`);
      return allocation.address;
    };
    if (!found) return { ...(await balancer.create(wanted, sites.ofVip, await vipOf())), vips: [] };
    // A change that is refused must not keep the members from following the pods.
    const refusal = await vipOf()
      .then((vip) => balancer.immutableChange(found, wanted, sites.ofVip, vip))
      .catch(asRefusal);
    // Its replacement would have the change, or no members.
    const problem = refusal ?? noPods;
    if (problem && found.provisioning_status === 'ERROR') throw problem;
    const waiting = await balancer.update(found, wanted);
    if (waiting) return { ...waiting, problem: waiting.problem ?? problem };
    const vips = problem ? undefined : [formatAddress(await vipOf())];
    return { waitMs: flags.reconcileIntervalMs, problem, vips };
  }

  async #remove(key: string, cached: Service | undefined): Promise<Outcome | undefined> {
    const { api } = this.#context;
    const { namespace, name } = namedBy(key);
    // The cache may lag, or be forbidden. A Service that does want it brings another look when it arrives.
    if (wantsBalancer(await api.get(SERVICES, namespace, name))) return undefined;
    const waiting = await this.#balancerFor(key, await this.#parts.connect(), this.#paces.get(key)).remove();
    if (waiting) return waiting;
    await this.#addresses.release(key);
    if (cached) await setFinalizer(api, SERVICES, cached.metadata, OCTAVIA_FINALIZER, false);
    this.#paces.delete(key);
    this.#reporter.forget(key);
    this.#queue.add(key, LOOK_AGAIN_MS);
    return undefined;
  }

  async #mayHaveAny(key: string, service: Service | undefined): Promise<boolean> {
    const mayHave =
      this.#paces.has(key) ||
      service?.metadata.finalizers?.includes(OCTAVIA_FINALIZER) === true ||
      (this.#recorded.has(key) && (await this.#addresses.owned(namedBy(key))).some(isVip));
    this.#recorded.delete(key);
    if (mayHave && !this.#paces.has(key)) this.#paces.set(key, new Pace());
    return mayHave;
  }

  async #withdraw(key: string, service: Service | undefined): Promise<void> {
    this.#reporter.forget(key);
    if (!service) return;
    // Another finalizer may keep the Service, whose VIP is free by now.
    const status = keeperFor(service) === NAME ? { loadBalancer: { ingress: [] } } : {};
    await reportOnService(this.#context.api, service, OCTAVIA_CONDITION, undefined, status);
  }

  #balancerFor(key: string, cloud: Cloud, pace = new Pace()): ServiceBalancer {
    const { clock } = this.#context.api;
    return new ServiceBalancer({
      ...cloud,
      clusterId: this.#parts.clusterId,
      key,
      pace,
      now: () => clock.now(),
    });
  }
}

function namedBy(key: string) {
  const [namespace = '', name = ''] = key.split('/');
  return { namespace, name };
}

function asRefusal(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  throw error;
}
