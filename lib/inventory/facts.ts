// What we keep of other people's objects. The operator keeps one for each in the cluster, so they are small.
import { type Address, parseAddress } from '../address/address.ts';
import { fitted, shared } from '../compact.ts';
import type { Network } from '../config/network.ts';
import { type IPAMClaim, isRetained } from '../records/claim.ts';
import { type NetworkAttachmentDefinition, networksOf } from '../records/definition.ts';
import { type Named, nameOf } from '../records/names.ts';
import {
  claimReferences,
  inStatefulSet,
  isFinished,
  type Pod,
  POD_ANNOTATIONS,
  type ReportedInterface,
  reportedInterfaces,
} from '../records/pod.ts';
import { isMarkedReleased, releaseMarks } from '../records/release-mark.ts';
import type { StatefulSet } from '../records/stateful-set.ts';
import { PodAddresses } from './pod-addresses.ts';

export interface PodFacts extends Named {
  readonly uid?: string;
  /** Set for a static pod's mirror: the UID by which the runtime knows the pod. */
  readonly staticUid?: string;
  readonly node?: string;
  readonly phase: 'pending' | 'running' | 'finished';
  readonly terminating: boolean;
  /** Evicted from, or lost with, a node that cannot be reached. It may still run. */
  readonly disrupted: boolean;
  /** Kubelet says that it has no sandbox now, so its network status is that of the last one. */
  readonly sandboxless?: boolean;
  readonly inStatefulSet: boolean;
  /** Its network status. */
  readonly interfaces: readonly ReportedInterface[];
  /** `status.podIPs`. */
  readonly primary: readonly Address[];
  /** The IPAMClaim of each interface that has one. */
  readonly claims?: ReadonlyMap<string, string>;
  /** Addresses that were freed by force. Its word no longer brings them back. */
  readonly released?: readonly Address[];
}

const addressesIn = (texts: readonly string[]): Address[] =>
  fitted(texts.flatMap((text) => parseAddress(text.split('/')[0] ?? '') ?? []));

const unlessEmpty = <T>(items: T[]): T[] | undefined => (items.length > 0 ? items : undefined);

export function podFacts(pod: Pod): PodFacts {
  const { metadata, spec, status = {} } = pod;
  const claims = claimReferences(pod);
  const evicted = status.conditions?.some(
    (each) =>
      each.type === 'DisruptionTarget' && each.status === 'True' && each.reason === 'DeletionByTaintManager',
  );
  const started = status.phase !== undefined && status.phase !== 'Pending';
  const primary = addressesIn(status.podIPs?.map(({ ip }) => ip) ?? []);
  return Object.assign(new PodAddresses(reportedInterfaces(pod), primary), {
    namespace: shared(metadata.namespace ?? ''),
    name: metadata.name,
    uid: metadata.uid,
    staticUid: metadata.annotations?.[POD_ANNOTATIONS.mirror],
    node: shared(spec?.nodeName),
    phase: isFinished(pod) ? 'finished' : started ? 'running' : 'pending',
    terminating: metadata.deletionTimestamp !== undefined,
    disrupted: evicted === true || (status.phase === 'Unknown' && status.reason === 'NodeLost'),
    sandboxless: status.conditions?.some(
      (each) => each.type === 'PodReadyToStartContainers' && each.status === 'False',
    ),
    inStatefulSet: inStatefulSet(pod),
    claims: claims.size > 0 ? claims : undefined,
    released: unlessEmpty(releaseMarks(metadata).map(({ address }) => address)),
  } as const);
}

export const usesClaim = (pod: PodFacts, claim: Named): boolean =>
  pod.namespace === claim.namespace &&
  pod.phase !== 'finished' &&
  (pod.claims?.values().some((name) => name === claim.name) ?? false);

export interface ClaimFacts extends Named {
  readonly uid?: string;
  /** Empty for any network. */
  readonly network: string;
  readonly retain: boolean;
  readonly addresses: readonly Address[];
  /** Those of its addresses that were freed by force, and that no pod has been given since. */
  readonly released?: readonly Address[];
}

export function claimFacts(claim: IPAMClaim): ClaimFacts {
  const { metadata, spec, status } = claim;
  const addresses = addressesIn(status?.ips ?? []);
  const lastPod = status?.ownerPod?.name ?? '';
  return {
    ...nameOf(claim),
    uid: metadata.uid,
    network: spec?.network ?? '',
    retain: isRetained(claim),
    addresses,
    released: unlessEmpty(addresses.filter((address) => isMarkedReleased(metadata, address, lastPod))),
  };
}

export interface SetFacts extends Named {
  readonly firstOrdinal: number;
  readonly replicas: number;
}

export const setFacts = (set: StatefulSet): SetFacts => ({
  ...nameOf(set),
  firstOrdinal: set.spec?.ordinals?.start ?? 0,
  replicas: set.spec?.replicas ?? 1,
});

export interface DefinitionFacts extends Named {
  /** Its usable Whereabouts configs. */
  readonly networks: readonly Network[];
  /** What is wrong with the others. */
  readonly problems: readonly string[];
}

export function definitionFacts(definition: NetworkAttachmentDefinition): DefinitionFacts {
  const defined = networksOf(definition);
  return {
    ...nameOf(definition),
    networks: defined.flatMap((each) => ('network' in each ? [each.network] : [])),
    problems: defined.flatMap((each) => ('error' in each ? [each.error.message] : [])),
  };
}
