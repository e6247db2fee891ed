import type { Cooldown } from '../allocation/choose.ts';
import type { Named } from '../records/names.ts';
import { readOwner, storedOwnerIn, storeOwner } from './format/stored-owner.ts';
import { formatOwnerRef, readableRef } from './owner-ref.ts';

interface Recorded {
  /** The name under which it is stored and shown. See `OwnerRef`. */
  readonly ref: string;
  /** Absent for a claim, and in old or pruned records. */
  readonly ifName?: string;
}

export interface Sandbox extends Recorded {
  readonly kind: 'sandbox';
  readonly containerId: string;
  /** Undefined for a container that is no pod, and when `ref` can name none. */
  readonly pod?: Named;
}

/** A StatefulSet's pod between two sandboxes. */
export interface StatefulPod extends Recorded {
  readonly kind: 'stateful-pod';
  /** Its last sandbox, so that a decision about one absence never applies to a later one. */
  readonly containerId: string;
  readonly pod: Named;
}

export interface Claim extends Recorded {
  readonly kind: 'claim';
  /** The last sandbox that used it. */
  readonly containerId: string;
  readonly claim: Named;
  /** The CNI config's name. Empty when it was restored from a claim that names none. */
  readonly network: string;
  /** The address outlives the claim. */
  readonly retain: boolean;
}

/** A Service of type LoadBalancer. */
export interface Balancer extends Recorded {
  readonly kind: 'service';
  /** The Service's UID. Empty while the address is retained for the next Service of its name. */
  readonly containerId: string;
  readonly service: Named;
  /** The integration that frees it. */
  readonly keeper: string;
  /** The address outlives the Service. */
  readonly retain: boolean;
}

/** The address was freed, and is in its cooldown. */
export interface Nobody extends Recorded, Cooldown {
  readonly kind: 'nobody';
}

/** Perhaps written by a later release. It is left alone. */
export interface UnknownOwner extends Recorded {
  readonly kind: 'unknown';
  readonly opaque: string;
}

export type Owner = Sandbox | StatefulPod | Claim | Balancer | Nobody | UnknownOwner;

export function sandboxOwner(containerId: string, ref: string, ifName?: string): Sandbox {
  const named = readableRef(ref);
  return { kind: 'sandbox', ref, ifName, containerId, pod: named?.kind === 'pod' ? named : undefined };
}

export const claimRef = (claim: Named): string => formatOwnerRef({ ...claim, kind: 'ipamclaim' });

export const claimOwner = (claim: Named, use: Pick<Claim, 'containerId' | 'network' | 'retain'>): Claim => ({
  ...use,
  kind: 'claim',
  ref: claimRef(claim),
  claim,
});

export const serviceRef = (service: Named): string => formatOwnerRef({ ...service, kind: 'service' });

/** For an owner that is known only from a pod's or a claim's word. No DEL matches it. */
export const madeUpContainerId = (uid: string): string => `restored-${uid}`;

export const isMadeUp = (owner: Owner): boolean =>
  owner.kind === 'sandbox' && owner.containerId.startsWith('restored-');

export const ownerKey = (owner: Owner): string => JSON.stringify(storeOwner(owner));

export const sameOwner = (a: Owner, b: Owner): boolean => ownerKey(a) === ownerKey(b);

/** Whether a record is the one that an ADD made for `wanted`. A claim's pods share theirs. */
export const isRecordOf = (found: Owner | undefined, wanted: Owner): boolean =>
  wanted.kind === 'sandbox'
    ? found?.kind === 'sandbox' &&
      found.containerId === wanted.containerId &&
      (found.ifName ?? wanted.ifName) === wanted.ifName
    : found?.kind === wanted.kind && found.ref === wanted.ref;

export const ownerToJson = (owner: Owner): object => storeOwner(owner);

export function ownerFromJson(json: unknown): Owner | undefined {
  const stored = storedOwnerIn(json);
  return stored && readOwner(stored);
}
