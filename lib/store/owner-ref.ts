import type { Attachment } from '../cni/call.ts';
import { isLegalName, type Named } from '../records/names.ts';

/**
 * What a `podref` names. No pod has a colon in its name, so the forms with one never match a pod, here or in the Go
 * plugins, which hand an entry to any pod with the same `podref`.
 */
export interface OwnerRef extends Named {
  readonly kind: 'pod' | 'ipamclaim' | 'service' | 'container' | 'resting';
}

const MARKED_KINDS = ['ipamclaim', 'service', 'container', 'resting'] as const;

export const formatOwnerRef = ({ kind, namespace, name }: OwnerRef): string =>
  kind === 'pod' ? `${namespace}/${name}` : `${namespace}/${kind}:${name}`;

/** Undefined for a `podref` without text on both sides of its first slash. */
export function parseOwnerRef(podref: string): OwnerRef | undefined {
  const slash = podref.indexOf('/');
  const [namespace, name] = [podref.slice(0, slash), podref.slice(slash + 1)];
  if (slash < 0 || !namespace.trim() || !name.trim()) return undefined;
  const kind = MARKED_KINDS.find((each) => name.startsWith(`${each}:`));
  return kind ? { kind, namespace, name: name.slice(kind.length + 1) } : { kind: 'pod', namespace, name };
}

export const namespaceOf = (podref: string): string => parseOwnerRef(podref)?.namespace ?? '';

/** Undefined also when no object can have the name. */
export function readableRef(podref: string): OwnerRef | undefined {
  const ref = parseOwnerRef(podref);
  const nameless = ref?.kind === 'container' || ref?.kind === 'resting';
  return ref && (nameless || (isLegalName(ref.namespace) && isLegalName(ref.name))) ? ref : undefined;
}

export const ownerRefOf = ({ pod, containerId }: Attachment): string =>
  formatOwnerRef(pod ? { kind: 'pod', ...pod } : { kind: 'container', namespace: 'cni', name: containerId });

/** The `podref` of an address in cooldown, which still shows who had it last. */
export function coolingRef(podref: string): string {
  const owner = parseOwnerRef(podref) ?? { namespace: 'cni', name: 'unknown' };
  return formatOwnerRef({ ...owner, kind: 'resting' });
}

export function describeOwner(podref: string, ifName?: string): string {
  const owner = parseOwnerRef(podref);
  if (!owner) return `an unknown owner (podref ${JSON.stringify(podref)})`;
  const name = `${owner.namespace}/${owner.name}`;
  const who = {
    pod: `pod ${name}`,
    ipamclaim: `IPAMClaim ${name}`,
    service: `Service ${name}`,
    container: `container ${owner.name}`,
    resting: `nobody (resting since ${name} had it)`,
  }[owner.kind];
  return ifName ? `${who} (interface ${ifName})` : who;
}
