import { type Address, formatAddress, parseAddress } from '../../address/address.ts';
import type { KubeObject } from '../../kube/resource.ts';
import { GROUP, type OverlappingRangeIPReservation } from '../../records/kinds.ts';
import { labelValue } from '../../records/names.ts';
import { isStaticPodUid } from '../../records/pod.ts';
import type { AddressRecord, Details } from '../allocation.ts';
import { readOwner, type StoredOwner } from './stored-owner.ts';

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

/** What a reservation says beyond its owner. One that a Go plugin wrote has at most `podUid`. */
export interface ReservationFacts extends Details {
  readonly address?: Address;
  readonly pool?: string;
  readonly networkName?: string;
  /** Unique to the call that wrote it, which can then recognise its own write after a lost reply. */
  readonly writer?: string;
  /** Set when nobody has the address, and the reservation only keeps it in cooldown. */
  readonly coolingUntilMs?: number;
}

export interface Reservation extends StoredOwner, ReservationFacts {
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
    coolingUntilMs: timeOf(read('restingUntil')),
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

export function detailsOf(reservation: Reservation): Details {
  const { network, node, podUid, writtenAtMs, sticky, reuseDelayMs, restoredBy } = reservation;
  return { network, node, podUid, writtenAtMs, sticky, reuseDelayMs, restoredBy };
}

export function addressRecordOf(reservation: Reservation): AddressRecord {
  const { object, address, pool: poolName, networkName } = reservation;
  const [owner, details] = [readOwner(reservation), detailsOf(reservation)];
  return { metadata: object.metadata, owner, details, address, poolName, networkName };
}

/** The object to store. Labels, annotations and fields of `base` that are not ours stay. */
export function reservationObject(
  base: KubeObject & Partial<OverlappingRangeIPReservation>,
  content: StoredOwner & ReservationFacts,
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
    restingUntil: timeText(content.coolingUntilMs),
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
export function belongsTo(reservation: Reservation, pool: string, owner: StoredOwner): boolean {
  if (reservation.pool !== undefined && reservation.pool !== pool) return false;
  if (reservation.coolingUntilMs !== undefined) return true;
  const sameInterface = !reservation.ifname || !owner.ifname || reservation.ifname === owner.ifname;
  const named = reservation.podref && owner.podref;
  return sameInterface && (named ? reservation.podref === owner.podref : reservation.id === owner.id);
}

/** A reservation in cooldown has no owner. Its own pool's entry says when it may be used; other pools wait it out. */
export const isVacant = (
  { coolingUntilMs, pool }: ReservationFacts,
  forPool: string,
  nowMs: number,
): boolean => coolingUntilMs !== undefined && (pool === forPool || coolingUntilMs <= nowMs);

export const isCooling = ({ coolingUntilMs }: ReservationFacts): boolean => coolingUntilMs !== undefined;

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
