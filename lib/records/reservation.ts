import { type Address, formatAddress, parseAddress } from '../address/address.ts';
import type { KubeObject } from '../kube/resource.ts';
import { GROUP, type OverlappingRangeIPReservation } from './kinds.ts';
import { labelValue } from './names.ts';
import { isStaticPodUid } from './pod.ts';
import type { Holder } from './pool.ts';

/** The Go projects' CRDs prune unknown fields, so all that they have no field for is an annotation. */
const ANNOTATIONS = {
  address: `${GROUP}/address`,
  pool: `${GROUP}/pool`,
  networkName: `${GROUP}/network-name`,
  network: `${GROUP}/network`,
  node: `${GROUP}/node`,
  ifname: `${GROUP}/interface`,
  podUid: `${GROUP}/pod-uid`,
  writtenAt: `${GROUP}/written-at`,
  writer: `${GROUP}/writer`,
  sticky: `${GROUP}/sticky`,
  reuseDelayMs: `${GROUP}/reuse-delay-ms`,
  restingUntil: `${GROUP}/resting-until`,
  restoredBy: `${GROUP}/restored-by`,
} as const;

const RESTORERS = ['node', 'pod', 'claim'] as const;

const NODE_LABEL = `${GROUP}/node`;

export const nodeSelectorFor = (node: string): string => `${NODE_LABEL}=${labelValue(node)}`;

/** What a reservation says beyond its holder. One that a Go plugin wrote has at most `podUid`. */
export interface ReservationFacts {
  readonly address?: Address;
  readonly pool?: string;
  readonly networkName?: string;
  /** The CNI config's `name`. */
  readonly network?: string;
  readonly node?: string;
  readonly podUid?: string;
  readonly writtenAtMs?: number;
  /** Unique to the call that wrote it, which can then recognise its own write after a lost reply. */
  readonly writer?: string;
  /** Undefined when its network was not sticky at the time. */
  readonly sticky?: boolean;
  readonly reuseDelayMs?: number;
  /** Set when nobody has the address, and the reservation only keeps it at rest. */
  readonly restingUntilMs?: number;
  /** On whose word it was made again. A pod can write its own network status, so `pod` is the weakest. */
  readonly restoredBy?: (typeof RESTORERS)[number];
}

export interface Reservation extends Holder, ReservationFacts {
  readonly object: OverlappingRangeIPReservation;
}

export function factsOf({ metadata }: KubeObject): ReservationFacts {
  const read = (key: keyof typeof ANNOTATIONS): string | undefined =>
    metadata.annotations?.[ANNOTATIONS[key]];
  return {
    address: parseAddress(read('address') ?? ''),
    pool: read('pool'),
    networkName: read('networkName'),
    network: read('network'),
    node: read('node'),
    podUid: read('podUid'),
    writtenAtMs: timeOf(read('writtenAt')),
    writer: read('writer'),
    sticky: read('sticky') === undefined ? undefined : read('sticky') === 'true',
    reuseDelayMs: Number(/^\d{1,15}$/.exec(read('reuseDelayMs') ?? '')?.[0]) || undefined,
    restingUntilMs: timeOf(read('restingUntil')),
    restoredBy: RESTORERS.find((each) => each === read('restoredBy')),
  };
}

export function readReservation(object: OverlappingRangeIPReservation): Reservation {
  const { spec, metadata } = object;
  const facts = factsOf(object);
  return {
    ...facts,
    object,
    id: spec.containerid ?? '',
    podref: spec.podref ?? '',
    ifname: spec.ifname || metadata.annotations?.[ANNOTATIONS.ifname] || undefined,
    podUid: facts.podUid ?? (spec.poduid || undefined),
  };
}

/** The object to store. Labels, annotations and fields of `base` that are not ours stay. */
export function reservationObject(
  base: KubeObject & Partial<OverlappingRangeIPReservation>,
  content: Holder & ReservationFacts,
): OverlappingRangeIPReservation {
  const ours: Record<keyof typeof ANNOTATIONS, string | undefined> = {
    address: content.address && formatAddress(content.address),
    pool: content.pool,
    networkName: content.networkName,
    network: content.network,
    node: content.node,
    ifname: content.ifname,
    podUid: content.podUid,
    writtenAt: timeText(content.writtenAtMs),
    writer: content.writer,
    sticky: content.sticky?.toString(),
    reuseDelayMs: content.reuseDelayMs ? String(content.reuseDelayMs) : undefined,
    restingUntil: timeText(content.restingUntilMs),
    restoredBy: content.restoredBy,
  };
  const values: Record<string, string | undefined> = ours;
  const annotations = Object.fromEntries(
    Object.entries(ANNOTATIONS).map(([fact, key]) => [key, values[fact]]),
  );
  // The fork's operator deletes a reservation whose `poduid` is not the API object's, as a static pod's never is.
  const poduid = content.podUid && !isStaticPodUid(content.podUid) ? content.podUid : undefined;
  return {
    ...base,
    metadata: {
      ...base.metadata,
      labels: defined({ ...base.metadata.labels, [NODE_LABEL]: content.node && labelValue(content.node) }),
      annotations: defined({ ...base.metadata.annotations, ...annotations }),
    },
    spec: { ...base.spec, podref: content.podref, ifname: content.ifname, containerid: content.id, poduid },
  };
}

/**
 * Whether a reservation is the one for an entry of `pool` at its address, and not that of an overlapping pool's
 * entry. The container may differ: a takeover changes the entry first, and the Go plugins change only the entry.
 */
export function belongsTo(reservation: Reservation, pool: string, holder: Holder): boolean {
  if (reservation.pool !== undefined && reservation.pool !== pool) return false;
  if (reservation.restingUntilMs !== undefined) return true;
  const sameInterface = !reservation.ifname || !holder.ifname || reservation.ifname === holder.ifname;
  const named = reservation.podref && holder.podref;
  return sameInterface && (named ? reservation.podref === holder.podref : reservation.id === holder.id);
}

const defined = (values: Record<string, string | undefined>): Record<string, string> =>
  Object.fromEntries(
    Object.entries(values).filter((pair): pair is [string, string] => pair[1] !== undefined),
  );

const timeText = (ms: number | undefined): string | undefined =>
  ms === undefined ? undefined : new Date(ms).toISOString();

function timeOf(text: string | undefined): number | undefined {
  const ms = Date.parse(text ?? '');
  return Number.isNaN(ms) ? undefined : ms;
}
