import { formatAddress, parseAddress } from '../../lib/address/address.ts';
import { additionalSource } from '../../lib/allocation/additional.ts';
import type { Network } from '../../lib/config/network.ts';
import type { add } from '../../lib/ipam/add.ts';
import type { Context } from '../../lib/ipam/context.ts';
import { del } from '../../lib/ipam/del.ts';
import { collectGarbage } from '../../lib/ipam/gc.ts';
import type { ApiServer } from './api-server.ts';
import { claimOf, type Cluster, isStateful, ordinalOf, POD_NAMESPACE } from './cluster.ts';
import type { Ledger } from './ledger.ts';
import { removeRecords } from './losses.ts';
import type { Node, Outcome } from './node.ts';
import type { CallPlan, PodPlan, Step } from './plan.ts';
import { type CallRecord, describePort, type Pod, type Port, turnOf } from './sandbox.ts';
import type { Scheduler } from './scheduler.ts';

/** The operator relies on Multus to write the network status within five minutes. */
const LATEST_REPORT_MS = 60_000;

export interface Stage {
  readonly scheduler: Scheduler;
  readonly server: ApiServer;
  readonly cluster: Cluster;
  readonly ledger: Ledger;
  readonly nodes: readonly Node[];
  /** As they are defined now, merged with the node's flat file. */
  readonly networksOn: (node: Node) => Record<string, Network>;
  readonly add: typeof add;
  readonly count: (event: string) => void;
}

/** Kubelet and the container runtime, as far as one pod name is concerned. */
export class Runtime {
  readonly #stage: Stage;
  readonly #name: string;
  /** Oldest first, of every pod that has had the name. */
  readonly #sandboxes: Port[][] = [];
  readonly #pods: Pod[] = [];
  #pod: Pod | undefined;

  constructor(stage: Stage, name: string) {
    this.#stage = stage;
    this.#name = name;
  }

  async take(step: Step): Promise<unknown> {
    const { scheduler, cluster, ledger } = this.#stage;
    const pod = this.#pod;
    if (step.do === 'add' || step.do === 'del') {
      const verb = step.do;
      for (const port of this.#sandboxes.at(-1 - step.back) ?? [])
        await this[verb](port, `${verb}${step.id}`, step);
      return;
    }
    if (step.do === 'start') return pod?.runs && this.#start(pod, step);
    if (step.do === 'gc') return pod && this.#collect(pod, step);
    scheduler.log(this.#name, step.do);
    if (step.do === 'create') return this.#create(step);
    if (step.do === 'report') return pod?.runs && this.#report(pod);
    if (step.do === 'reboot') return pod && this.#reboot(pod.node);
    if (step.do === 'force') return this.#force();
    if (step.do === 'delete-claim') {
      const claim = pod && claimOf(pod.plan);
      return claim && (ledger.letGo(claim), cluster.deleteClaim(claim));
    }
    if (pod) pod.runs = false;
    if (step.do === 'finish') return cluster.finishPod(this.#name);
    if (step.do === 'scale-down' && isStateful(this.#name)) {
      for (const name of ['db-0', 'db-1'].slice(ordinalOf(this.#name))) ledger.letGo(name);
      cluster.scaleSet((now) => Math.min(now, ordinalOf(this.#name)));
    }
    return cluster.deletePod(this.#name);
  }

  /** After the store has gone back, kubelet ends the pod that is no longer there, and takes up the one that is. */
  followStore(): void {
    const uid = this.#stage.cluster.runningUid(this.#name);
    for (const port of this.#sandboxes.flat()) port.replaced ||= !port.pod.runs;
    // A runtime forgets only a sandbox whose pod reports its addresses, and that report may be gone now.
    for (const port of this.#sandboxes.flat().filter(({ forgotten }) => forgotten))
      port.replaced ||= !this.#stage.cluster.reports(this.#name, this.#stage.ledger.addressesOf(port) ?? []);
    for (const pod of this.#pods) pod.runs = pod.uid === uid;
    this.#pod = this.#pods.find(({ runs }) => runs) ?? this.#pod;
  }

  async add(port: Port, name: string, plan: CallPlan): Promise<boolean> {
    const requested = port.requested ? [parseAddress(port.requested)!] : [];
    const { outcome, record } = await this.#call(port, 'ADD', name, plan, (context) =>
      this.#stage.add(context, port.network, port.attachment, requested),
    );
    if (outcome.ok) {
      const addresses = outcome.value.map(({ address }) => formatAddress(address));
      this.#stage.scheduler.log(this.#name, `ADD ${describePort(port)} gets ${addresses.join(', ')}`);
      this.#stage.ledger.granted(
        port,
        record!,
        outcome.value,
        requested.flatMap((address) => {
          const source = additionalSource(port.network, address);
          return source ? [{ address: { ...address, prefix: source.range.subnet.prefix }, source }] : [];
        }),
      );
      this.#stage.scheduler.after(LATEST_REPORT_MS, () => port.pod.runs && this.#report(port.pod));
    }
    return outcome.ok;
  }

  async del(port: Port, name: string, plan: CallPlan): Promise<boolean> {
    const { outcome } = await this.#call(port, 'DEL', name, plan, (context) =>
      del(context, port.network, port.attachment),
    );
    if (outcome.ok) this.#stage.scheduler.log(this.#name, `DEL ${describePort(port)} succeeds`);
    return outcome.ok;
  }

  async #call<T>(
    port: Port,
    verb: 'ADD' | 'DEL',
    name: string,
    plan: CallPlan,
    work: (context: Context) => Promise<T>,
  ) {
    const { scheduler, ledger, count } = this.#stage;
    const { ifName } = port.attachment;
    let record: CallRecord | undefined;
    const outcome: Outcome<T> = await port.pod.node.call({
      ...plan,
      name: `${name}.${ifName}`,
      turn: turnOf(port),
      work: (context) => {
        scheduler.log(
          this.#name,
          `${verb} ${describePort(port)} begins on ${context.node}, network ${port.network.name}`,
        );
        record = ledger.begin(port, verb);
        return work(context);
      },
      ended: () => record && ledger.end(record),
    });
    count(`${verb} ${outcome.ok ? 'succeeded' : 'failed'}`);
    if (outcome.ok) record!.succeeded = true;
    else scheduler.log(this.#name, `${verb} ${describePort(port)} fails: ${outcome.why}`);
    return { outcome, record };
  }

  #create(plan: PodPlan): void {
    const { cluster, nodes, ledger } = this.#stage;
    if (this.#pod) this.#pod.runs = false;
    const uid = cluster.createPod(this.#name, plan);
    // Every other pod, since the watch may not have shown one yet.
    if ((this.#pods.length + plan.node) % 2 === 0)
      nodes[plan.node].watchedPods.set(uid, cluster.pod(this.#name));
    this.#pod = { name: this.#name, uid, plan, node: nodes[plan.node], created: ledger.tick(), runs: true };
    this.#pods.push(this.#pod);
  }

  #reboot(node: Node): void {
    const { ledger } = this.#stage;
    node.reboot();
    for (const port of ledger.ports)
      if (port.pod.node === node) Object.assign(port, { replaced: true, rebootedAt: ledger.tick() });
  }

  /** The mark comes first. */
  #force(): void {
    const { server, cluster, ledger } = this.#stage;
    const [port] = this.#sandboxes.at(-1) ?? [];
    const lease = port && !port.claim && ledger.recordedLease(port);
    if (!lease) return;
    const [address, pool] = [formatAddress(lease.address), lease.source.pool.name];
    const { pod, containerId } = port.attachment;
    cluster.markReleased(pod?.name, lease.source.pool, {
      address: lease.address,
      scope: containerId,
    });
    Object.assign(port, { replaced: true, forced: { address, at: ledger.tick() } });
    ledger.giveUp(port);
    removeRecords(server, `${pool} ${address}`, 'address');
  }

  async #start(pod: Pod, step: Step & CallPlan): Promise<void> {
    const { ledger } = this.#stage;
    const networks = this.#stage.networksOn(pod.node);
    const identity = {
      namespace: POD_NAMESPACE,
      name: pod.name,
      uid: pod.plan.withoutUid ? undefined : pod.uid,
    };
    const ports = pod.plan.networks.map((network, index) => ({
      attachment: {
        containerId: `c${step.id}`,
        ifName: `net${index + 1}`,
        pod: networks[network].owner === 'container' ? undefined : identity,
      },
      pod,
      network: networks[network],
      ...(index === 0 && { claim: claimOf(pod.plan), requested: pod.plan.requested }),
      age: this.#sandboxes.length,
      replaced: false,
      openRestores: 0,
      calls: [],
    }));
    for (const port of this.#sandboxes.flat()) port.replaced = true;
    this.#sandboxes.push(ports);
    ledger.ports.push(...ports);
    for (const port of ports) if (!(await this.add(port, `add${step.id}`, step))) return;
  }

  #report(pod: Pod): void {
    const { cluster, ledger } = this.#stage;
    const interfaces = (this.#sandboxes.at(-1) ?? []).flatMap((port) => {
      const addresses = port.attachment.pod && ledger.addressesOf(port);
      return addresses ? [{ network: port.network.name, ifName: port.attachment.ifName, addresses }] : [];
    });
    if (interfaces.length > 0) cluster.report(pod.name, interfaces);
  }

  async #collect({ node, plan }: Pod, step: Extract<Step, { do: 'gc' }>): Promise<void> {
    const { scheduler, cluster, ledger, networksOn, count } = this.#stage;
    const network = networksOn(node)[plan.networks[0]];
    const { ok } = await node.call({
      ...step,
      name: `gc${step.id}`,
      work: (context) => {
        const valid = ledger.ports.filter((port) => {
          const addresses = port.pod.node === node && ledger.addressesOf(port);
          const forgets =
            addresses && step.forgetful && port.attachment.pod && cluster.reports(port.pod.name, addresses);
          if (forgets) port.forgotten = true;
          if (port.pod.node === node && (forgets || !addresses)) port.collected = true;
          return addresses && !forgets;
        });
        scheduler.log(
          node.name,
          `GC of ${network.name} begins, keeping [${valid.map(describePort).join(' ')}]`,
        );
        return collectGarbage(
          context,
          network,
          valid.map(({ attachment }) => attachment),
        );
      },
    });
    if (!ok) ledger.lapses.failedGcs.add(node.name);
    count(`GC ${ok ? 'succeeded' : 'failed'}`);
  }
}
