import type { Attachment } from '../cni/call.ts';

/**
 * What a `podref` names. No pod has a colon in its name, so the forms with one never match a pod, here or in the Go
 * plugins, which hand an entry to any pod with the same `podref`.
 */
export interface Owner {
  readonly kind: 'pod' | 'ipamclaim' | 'container' | 'resting';
  readonly namespace: string;
  readonly name: string;
}

const MARKED_KINDS = ['ipamclaim', 'container', 'resting'] as const;

export const podrefOf = ({ kind, namespace, name }: Owner): string =>
  kind === 'pod' ? `${namespace}/${name}` : `${namespace}/${kind}:${name}`;

/** Undefined for a `podref` without text on both sides of its first slash. */
export function ownerOf(podref: string): Owner | undefined {
  const slash = podref.indexOf('/');
  const [namespace, name] = [podref.slice(0, slash), podref.slice(slash + 1)];
  if (slash < 0 || !namespace.trim() || !name.trim()) return undefined;
  const kind = MARKED_KINDS.find((each) => name.startsWith(`${each}:`));
  return kind ? { kind, namespace, name: name.slice(kind.length + 1) } : { kind: 'pod', namespace, name };
}

export const podrefFor = ({ pod, containerId }: Attachment): string =>
  podrefOf(pod ? { kind: 'pod', ...pod } : { kind: 'container', namespace: 'cni', name: containerId });

/** The `podref` of an address at rest, which still shows who had it last. */
export function restingPodref(podref: string): string {
  const owner = ownerOf(podref) ?? { namespace: 'cni', name: 'unknown' };
  return podrefOf({ ...owner, kind: 'resting' });
}

export function describeOwner(podref: string, ifName?: string): string {
  const owner = ownerOf(podref);
  if (!owner) return `an unknown owner (podref ${JSON.stringify(podref)})`;
  const name = `${owner.namespace}/${owner.name}`;
  const who = {
    pod: `pod ${name}`,
    ipamclaim: `IPAMClaim ${name}`,
    container: `container ${owner.name}`,
    resting: `nobody (resting since ${name} had it)`,
  }[owner.kind];
  return ifName ? `${who} (interface ${ifName})` : who;
}
