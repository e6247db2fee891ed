// Plays kubelet, the container runtime and Multus: keeps Pod objects, calls the plugin and tells the ledger.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Json } from '../harness/client.ts';
import { eventually } from '../harness/eventually.ts';
import { containerIdOf, networkConfig } from '../harness/plugin.ts';
import type { Random } from '../simulation/random.ts';
import type { Fleet, Node } from './fleet.ts';
import { Gate } from './gate.ts';
import { type Holder, type Ledger, OURS } from './ledger.ts';
import { ipamOf, type Network } from './networks.ts';
import { Tally } from './tally.ts';

const CALL_TIMEOUT_MS = 60_000;
const KILL_RATE = 0.04;
const SANDBOX_TRIES = 3;
const DEL_TRIES = 8;

export type Pod = {
  object: Json;
  node: Node;
  phase?: string;
  selections?: Selection[];
  /** Those that are starting or running. */
  sandboxes: Set<Attachment[]>;
  /** A restore of etcd has undone its creation. */
  vanished?: true;
};
/** `lasting` holds the addresses in the sandbox's place. */
export type Selection = { network: Network; ip?: string; lasting?: Holder };
export type Attachment = Selection & Required<Holder> & { pod: Pod; startedMs: number; addresses?: string[] };

/** Waits out an outage. An attempt whose answer was lost may have worked, and the next then gets `doneStatus`. */
export const persist = <T>(attempt: () => Promise<T>, doneStatus?: number) =>
  eventually(
    () =>
      attempt().catch((error) =>
        error.status && error.status === doneStatus ? undefined : Promise.reject(error),
      ),
    {
      timeoutMs: 180_000,
      intervalMs: 500,
    },
  );

export class Runtime {
  calls = 0;
  /** Our calls that failed by themselves, by their message. */
  readonly failures = new Tally();
  /** Every change to an object passes it. */
  readonly gate = new Gate();
  /** All that there have been, by UID. */
  readonly pods = new Map<string, Pod>();
  readonly fleet: Fleet;
  readonly ledger: Ledger;
  readonly #tally: Tally;
  readonly #killer: Random | undefined;
  #sandboxes = 0;
  #typicalMs = 100;

  constructor(fleet: Fleet, ledger: Ledger, tally: Tally, killer?: Random) {
    this.fleet = fleet;
    this.ledger = ledger;
    this.#tally = tally;
    this.#killer = killer;
  }

  create(resource: string, object: Json) {
    const { ns } = this.fleet;
    return this.gate.pass(
      async () =>
        (await persist(() => ns.create(resource, object), 409)) ??
        persist(() => ns.get(resource, object.metadata.name)),
    );
  }

  async remove(resource: string, name: string, gracePeriodSeconds = 0) {
    await this.gate.pass(() =>
      persist(() => this.fleet.ns.delete(resource, name, { gracePeriodSeconds }), 404),
    );
  }

  async createPod(name: string, node: Node, metadata: Json = {}): Promise<Pod> {
    const spec = { nodeName: node.name, containers: [{ name: 'main', image: 'none' }] };
    const object = await this.create('pods', { metadata: { ...metadata, name }, spec });
    const pod = { node, object, sandboxes: new Set<Attachment[]>() };
    this.pods.set(object.metadata.uid, pod);
    return pod;
  }

  async setStatus(pod: Pod, phase: string, annotations?: Json) {
    const patch = { metadata: { annotations }, status: { phase } };
    await this.gate.pass(async () => {
      if (pod.vanished) return;
      await persist(() => this.fleet.ns.patch('pods', `${pod.object.metadata.name}/status`, patch));
      pod.phase = phase;
    });
  }

  /** The pod is about to be no more. Gives the function that stops each of its running sandboxes. */
  vanish(uid: string) {
    const pod = this.pods.get(uid)!;
    const sandboxes = [...pod.sandboxes];
    pod.vanished = true;
    for (const sandbox of sandboxes) this.abandon(sandbox);
    // One that is still starting is stopped when its ADD has ended.
    const running = sandboxes.filter((sandbox) => sandbox.every(({ addresses }) => addresses));
    return running.map((sandbox) => () => this.stopSandbox(sandbox));
  }

  /** Waits while one of the addresses is a duplicate that has yet to be reported, or with `recovery`, to be recorded. */
  async linger(holders: Holder[], recovery = false) {
    const { ledger } = this;
    const waits = (holder: Holder) =>
      ledger
        .tenuresOf(holder)
        .some(
          (each) => ledger.windows.awaitsReport(each) || (recovery && ledger.windows.awaitsRecovery(each)),
        );
    while (holders.some(waits)) await sleep(100);
  }

  /** The attachments of a running sandbox; none if it could not be started. A failed ADD is followed by its DEL. */
  async startSandbox(pod: Pod, selections: Selection[]): Promise<Attachment[]> {
    const { namespace, name } = pod.object.metadata;
    pod.selections = selections;
    for (let tries = 0; tries < SANDBOX_TRIES && !pod.vanished; tries++) {
      const containerId = containerIdOf(String(this.#sandboxes++));
      const sandbox: Attachment[] = [];
      pod.sandboxes.add(sandbox);
      for (const [index, selection] of selections.entries()) {
        sandbox.push({
          ...selection,
          pod,
          containerId,
          startedMs: Date.now(),
          podref: `${namespace}/${name}`,
          ifName: `net${index + 1}`,
        });
        if (!(await this.add(sandbox[index]))) break;
      }
      if (sandbox.every(({ addresses }) => addresses)) {
        const status = sandbox.map((each) => ({
          name: each.network.name,
          interface: each.ifName,
          ips: each.addresses,
        }));
        await this.setStatus(pod, 'Running', { 'k8s.v1.cni.cncf.io/network-status': JSON.stringify(status) });
        return sandbox;
      }
      await this.stopSandbox(sandbox);
    }
    return [];
  }

  /** From now on the sandbox uses none of its addresses, though its DEL may be late or never come. */
  abandon(sandbox: Attachment[]) {
    sandbox[0]?.pod.sandboxes.delete(sandbox);
    for (const attachment of sandbox) this.ledger.end(attachment);
  }

  async stopSandbox(sandbox: Attachment[]) {
    this.abandon(sandbox);
    for (const attachment of sandbox.toReversed()) await this.#del(attachment);
  }

  async add(attachment: Attachment) {
    const { network, lasting, pod } = attachment;
    const { name: node, plugin } = pod.node;
    const askedMs = Date.now();
    const result = !pod.vanished && (await this.#call('ADD', attachment));
    if (!result || pod.vanished) return false;
    const addresses = result.ips.map(({ address }) => address.split('/')[0]);
    this.ledger.grant(lasting ?? attachment, {
      network,
      addresses,
      node,
      plugin,
      askedMs,
      sandbox: attachment,
    });
    attachment.addresses = addresses;
    return true;
  }

  async #del(attachment: Attachment) {
    for (let tries = 0; tries < DEL_TRIES; tries++) {
      const times = { startedMs: attachment.startedMs, askedMs: Date.now() };
      if (await this.#call('DEL', attachment))
        return this.ledger.deleted(attachment, attachment.pod.node.plugin, times);
      await sleep(200);
    }
  }

  /** The plugin's answer, or undefined if it failed or was killed. */
  async #call(command: string, { pod, network, containerId, ifName, ip }: Attachment) {
    const { plugin, call, keys } = pod.node;
    const { namespace, name, uid } = pod.object.metadata;
    const [startedMs, killer] = [Date.now(), this.#killer];
    const doomed = killer?.chance(KILL_RATE);
    this.calls++;
    const request = {
      command,
      config: networkConfig({ ...ipamOf(network), ...keys }, { name: network.name }),
      pod: { namespace, name, uid },
      containerId,
      ifName,
      args: ip && command === 'ADD' ? { IP: ip } : {},
    };
    const limitMs = doomed ? killer!.between(0, this.#typicalMs) : CALL_TIMEOUT_MS;
    const { exitCode, json, stderr } = await call(request, limitMs);
    if (exitCode === 0 && plugin === OURS) this.#typicalMs += (Date.now() - startedMs - this.#typicalMs) / 50;

    let outcome = exitCode === 0 ? 'succeeded' : 'failed';
    if (exitCode === null && doomed) outcome = 'killed';
    else if (ip && json?.msg?.includes('belongs to'))
      outcome = 'refused: another pod has the requested address';
    this.#tally.count(`${plugin}: ${command} ${outcome}`);
    if (outcome === 'failed' && plugin === OURS) {
      this.failures.count(`${command}: ${(json?.msg ?? (stderr || 'no answer')).replace(/\S*\d\S*/g, '#')}`);
    }
    return exitCode === 0 ? (json ?? {}) : undefined;
  }
}
