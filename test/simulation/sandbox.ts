import type { Attachment } from '../../lib/cni/call.ts';
import type { Network } from '../../lib/config/network.ts';
import type { Node } from './node.ts';
import type { PodPlan } from './plan.ts';

/** One incarnation of a pod name. */
export interface Pod {
  readonly name: string;
  readonly uid: string;
  readonly plan: PodPlan;
  readonly node: Node;
  /** Its place in the order of all events. */
  readonly created: number;
  /** Neither deleted nor finished. */
  runs: boolean;
}

/** One interface of one sandbox, with the calls that the runtime has made for it. */
export interface Port {
  readonly attachment: Attachment;
  readonly pod: Pod;
  /** As it is defined now. */
  network: Network;
  readonly claim?: string;
  readonly requested?: string;
  /** Newer sandboxes have higher numbers. */
  readonly age: number;
  /** A newer sandbox has taken its place, or it is over in another way that its node was not told of. */
  replaced: boolean;
  rebootedAt?: number;
  forced?: { readonly address: string; readonly at: number };
  /** A GC's list left it out, and did so while it was in use. */
  collected?: boolean;
  forgotten?: boolean;
  /** The restores of its records that are running, were killed or gave up. */
  openRestores: number;
  isBeingRestored?: boolean;
  readonly calls: CallRecord[];
}

/** `began` and `ended` are places in the order of all events. */
export interface CallRecord {
  readonly verb: 'ADD' | 'DEL';
  readonly began: number;
  readonly beganMs: number;
  ended: number;
  succeeded: boolean;
}

export const describePort = ({ attachment, pod }: Port) =>
  `${pod.name}/${attachment.containerId}/${attachment.ifName}`;

/** Who its records should name. */
export const podrefOf = ({ claim, attachment: { pod, containerId } }: Port) =>
  pod ? `${pod.namespace}/${claim ? `ipamclaim:${claim}` : pod.name}` : `cni/container:${containerId}`;

export const turnOf = ({ attachment: { pod, containerId, ifName } }: Port) =>
  `${pod?.name ?? containerId} ${ifName}`;

/** Whether one may take over from the other. */
export const sameSlot = (a: Port, b: Port) => turnOf(a) === turnOf(b);

/** Or one that is still running. */
export const hasFailedAdd = ({ calls }: Port) =>
  calls.some(({ verb, succeeded }) => verb === 'ADD' && !succeeded);

export const overlap = (a: CallRecord, b: CallRecord) => a !== b && a.began < b.ended && b.began < a.ended;
