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
  readonly network: Network;
  readonly claim?: string;
  readonly requested?: string;
  /** Newer sandboxes have higher numbers. */
  readonly age: number;
  /** A newer sandbox has taken its place. */
  replaced: boolean;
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

export const sameSlot = (a: Port, b: Port) =>
  a.pod.name === b.pod.name && a.attachment.ifName === b.attachment.ifName;

export const overlap = (a: CallRecord, b: CallRecord) => a !== b && a.began < b.ended && b.began < a.ended;
