// One Service's balancer. Each call finds what exists, and makes at most one write to Octavia.
import { type Address, formatAddress } from '../../../../lib/address/address.ts';
import { OPENSTACK_ANNOTATIONS } from '../../../../lib/records/openstack.ts';
import { Refusal } from '../../common/refusal.ts';
import { type Call, ServerError } from '../../common/server.ts';
import { type Site, subnetIdOf } from '../addresses/site.ts';
import type { Cloud } from '../cloud/connect.ts';
import { listed } from '../cloud/match.ts';
import type { Balancer } from '../cloud/octavia.ts';
import { type Answer, pathOf } from '../cloud/service.ts';
import type { Problem } from '../problem.ts';
import { balancerName, clusterTag } from '../tags.ts';
import { canonical, sameSet } from '../values.ts';
import type { Pace } from './pace.ts';
import { foreignParts, nextStep, type Step } from './steps.ts';
import type { Wanted } from './wanted.ts';

/** Octavia is at work, or we hold back. */
export interface Waiting {
  readonly waitMs: number;
  readonly doing: string;
  readonly problem?: Problem;
}

export interface BalancerParts extends Cloud {
  readonly clusterId: string;
  /** The Service, as `namespace/name`. */
  readonly key: string;
  readonly pace: Pace;
  readonly now: () => number;
}

export class ServiceBalancer {
  readonly #parts: BalancerParts;
  readonly #name: string;
  readonly #tag: string;

  constructor(parts: BalancerParts) {
    this.#parts = parts;
    this.#name = balancerName(parts.clusterId, parts.key);
    this.#tag = clusterTag(parts.clusterId);
  }

  async find(): Promise<Balancer | undefined> {
    const found = await this.#named();
    const [first, second] = found;
    if (second)
      throw new Refusal(
        'BalancerAmbiguous',
        `More than one balancer is called ${this.#name}: ${listed(found)}. Delete or rename all but one`,
      );
    if (first && !first.tags.includes(this.#tag))
      throw new Refusal(
        'BalancerNotOurs',
        `Balancer ${first.id} is called ${this.#name}, but lacks the tag ${this.#tag}: rename it, or tag it`,
      );
    return first;
  }

  /**
   * Octavia makes the VIP's port, and Neutron gives an address to one port only. So a create that is sent twice makes
   * one balancer. It is sent without listeners, since Octavia leaves that port behind when it refuses one of them.
   */
  async create({ flavor, provider }: Wanted, site: Site, vip: Address): Promise<Waiting> {
    const subnetId = subnetIdOf(site, vip);
    const loadbalancer = {
      name: this.#name,
      description: `Service ${this.#parts.key}`,
      tags: [this.#tag],
      vip_address: formatAddress(vip),
      ...(subnetId ? { vip_subnet_id: subnetId } : { vip_network_id: site.networkId }),
      flavor_id: flavor && (await this.#parts.octavia.flavor(flavor)).id,
      provider,
    };
    const call: Call = { method: 'POST', path: 'loadbalancers', body: { loadbalancer } };
    return this.#take({ ...call, action: 'create the balancer' }).catch((error: unknown) => {
      if (!(error instanceof ServerError && error.message.includes('already allocated'))) throw error;
      const message = `Another port has the VIP ${formatAddress(vip)} in Neutron: free it, or make the Service anew`;
      throw new Refusal('AddressClash', message);
    });
  }

  /** What the Service or its pool asks for that only a new balancer could have. */
  async immutableChange(balancer: Balancer, { flavor, provider }: Wanted, site: Site, vip: Address) {
    const subnetId = subnetIdOf(site, vip);
    const flavorId = flavor ? (await this.#parts.octavia.flavor(flavor)).id : null;
    const fields = [
      ['network', balancer.vip_network_id, site.networkId],
      ['subnet', balancer.vip_subnet_id, subnetId ?? balancer.vip_subnet_id],
      ['VIP', canonical(balancer.vip_address ?? ''), formatAddress(vip)],
      ['flavor', balancer.flavor_id, flavorId],
      ['provider', balancer.provider, provider ?? balancer.provider],
    ] as const;
    const changes = fields.flatMap(([name, is, wanted]) =>
      is === wanted ? [] : `${name} from ${is ?? 'none'} to ${wanted ?? 'none'}`,
    );
    if (changes.length === 0) return undefined;
    return new Refusal(
      'ImmutableField',
      `Cannot change the balancer's ${changes.join(', or its ')}: undo that, or make the Service anew`,
    );
  }

  /** Undefined when nothing differs. */
  async update(balancer: Balancer, wanted: Wanted): Promise<Waiting | undefined> {
    if (isPending(balancer)) return this.#busy(balancer);
    this.#parts.pace.idle();
    // A member of a project can do nothing else with one in ERROR.
    if (balancer.provisioning_status === 'ERROR') return this.#delete(balancer);
    const step = nextStep(balancer, wanted, await this.#parts.octavia.partsOf(balancer), this.#tag);
    if (step) return this.#take(step);
    await this.#keepVipPort(balancer, wanted);
    this.#parts.pace.settled();
    return undefined;
  }

  /** Undefined when all that we made is gone. */
  async remove(): Promise<Waiting | undefined> {
    const balancer = (await this.#named()).find(({ tags }) => tags.includes(this.#tag));
    if (!balancer) return undefined;
    return isPending(balancer) ? this.#busy(balancer) : this.#delete(balancer);
  }

  async #named(): Promise<Balancer[]> {
    return (await this.#parts.octavia.balancers({ name: this.#name })).filter(
      ({ name }) => name === this.#name,
    );
  }

  #busy({ id, provisioning_status: status, created_at: created, updated_at: updated }: Balancer): Waiting {
    const { pace, now } = this.#parts;
    // Octavia's times are in UTC, and do not say so.
    const { waitMs, timedOut } = pace.busy(now(), Date.parse(`${updated ?? created}Z`));
    const message = `Balancer ${id} has been ${status} for over five minutes. Only Octavia or the cloud's administrator can end that; the operator keeps looking`;
    return {
      waitMs,
      doing: `Balancer ${id} is ${status}`,
      problem: timedOut ? { reason: 'BalancerTimedOut', message } : undefined,
    };
  }

  async #delete(balancer: Balancer): Promise<Waiting> {
    const { id, provisioning_status: status } = balancer;
    const foreign = foreignParts(await this.#parts.octavia.partsOf(balancer), this.#tag);
    if (foreign.length > 0)
      throw new Refusal(
        'ForeignParts',
        `Balancer ${id} (${status}) is not deleted while it has parts without the tag ${this.#tag}: ${listed(foreign)}. Delete or tag them`,
      );
    const call: Call = { method: 'DELETE', path: pathOf('loadbalancers', id), query: { cascade: true } };
    return this.#take({ ...call, action: `delete balancer ${id}`, repairs: status === 'ERROR' });
  }

  async #take(step: Step): Promise<Waiting> {
    const { octavia, pace, now } = this.#parts;
    const { action, repairs } = step;
    const problem = repairs
      ? {
          reason: 'BalancerError',
          message: `Octavia reports ERROR, so the operator will ${action} and start again`,
        }
      : undefined;
    const doing = `Octavia is asked to ${action}`;
    const pauseMs = repairs ? pace.beforeRepair(now()) : 0;
    if (pauseMs > 0) return { waitMs: pauseMs, doing, problem };
    const answer = await octavia.write(step);
    // Someone else's write has come first, or an earlier one of ours whose reply was lost.
    if (answer.kind === 'done' || !/immutable|Invalid state PENDING/.test(answer.message))
      expectDone(answer, action);
    return { waitMs: pace.wrote(now()), doing, problem };
  }

  /** Octavia's own security group cannot be seen or named by a member, so ours can only take its place. */
  async #keepVipPort({ vip_port_id: portId }: Balancer, { securityGroup }: Wanted): Promise<void> {
    const { neutron } = this.#parts;
    const port = portId ? await neutron.port(portId) : undefined;
    if (port && !port.tags.includes(this.#tag))
      expectDone(await neutron.addTag(port, this.#tag), "tag the VIP's port");
    if (!securityGroup) return;
    if (!port)
      throw new Refusal(
        'VipPortNotFound',
        `The project cannot see the VIP's port: remove the annotation ${OPENSTACK_ANNOTATIONS.securityGroup}`,
      );
    const groups = [(await neutron.securityGroup(securityGroup)).id];
    if (!sameSet(port.security_groups, groups))
      expectDone(
        await neutron.updateOwnPort(port, { security_groups: groups }),
        "set the VIP port's security group",
      );
  }
}

const isPending = (balancer: Balancer): boolean => balancer.provisioning_status.startsWith('PENDING_');

function expectDone(answer: Answer, action: string): void {
  if (answer.kind === 'refused') throw new Refusal('OpenStackRefused', `Cannot ${action}: ${answer.message}`);
}
