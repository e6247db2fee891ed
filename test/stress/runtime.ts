// Plays kubelet, the container runtime and Multus: keeps Pod objects, calls the plugin and tells the ledger.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Json } from '../harness/client.ts';
import { eventually } from '../harness/eventually.ts';
import { containerIdOf, networkConfig } from '../harness/plugin.ts';
import type { Random } from '../simulation/random.ts';
import type { Fleet, Node } from './fleet.ts';
import { type Holder, type Ledger, OURS } from './ledger.ts';
import type { Network } from './networks.ts';
import { Tally } from './tally.ts';

const CALL_TIMEOUT_MS = 60_000;
const KILL_RATE = 0.04;
const SANDBOX_TRIES = 3;
const DEL_TRIES = 8;

export type Pod = { object: Json; node: Node };
/** `lasting` holds the addresses in the sandbox's place. */
export type Selection = { network: Network; ip?: string; lasting?: Holder };
export type Attachment = Selection & Required<Holder> & { pod: Pod; addresses?: string[] };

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

  async create(resource: string, object: Json) {
    const { ns } = this.fleet;
    const created = await persist(() => ns.create(resource, object), 409);
    return created ?? persist(() => ns.get(resource, object.metadata.name));
  }

  async remove(resource: string, name: string, gracePeriodSeconds = 0) {
    await persist(() => this.fleet.ns.delete(resource, name, { gracePeriodSeconds }), 404);
  }

  async createPod(name: string, node: Node, metadata: Json = {}): Promise<Pod> {
    const spec = { nodeName: node.name, containers: [{ name: 'main', image: 'none' }] };
    return { node, object: await this.create('pods', { metadata: { ...metadata, name }, spec }) };
  }

  async setStatus({ object }: Pod, phase: string, annotations?: Json) {
    const patch = { metadata: { annotations }, status: { phase } };
    await persist(() => this.fleet.ns.patch('pods', `${object.metadata.name}/status`, patch));
  }

  /** The attachments of a running sandbox; none if it could not be started. A failed ADD is followed by its DEL. */
  async startSandbox(pod: Pod, selections: Selection[]): Promise<Attachment[]> {
    const { namespace, name } = pod.object.metadata;
    for (let tries = 0; tries < SANDBOX_TRIES; tries++) {
      const containerId = containerIdOf(String(this.#sandboxes++));
      const sandbox: Attachment[] = [];
      for (const [index, selection] of selections.entries()) {
        sandbox.push({
          ...selection,
          pod,
          containerId,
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
    const result = await this.#call('ADD', attachment);
    if (!result) return false;
    const addresses = result.ips.map(({ address }) => address.split('/')[0]);
    this.ledger.grant(lasting ?? attachment, { network, addresses, node, plugin, askedMs });
    attachment.addresses = addresses;
    return true;
  }

  async #del(attachment: Attachment) {
    for (let tries = 0; tries < DEL_TRIES; tries++) {
      if (await this.#call('DEL', attachment))
        return this.ledger.deleted(attachment, attachment.pod.node.plugin);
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
      config: networkConfig({ ...network.ipam, ...keys }, { name: network.name }),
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
