import { type Address, formatAddress, parseAddress } from '../../address/address.ts';
import type { KubeObject } from '../../kube/resource.ts';
import { GROUP, type OverlappingRangeIPReservation } from '../../records/kinds.ts';
import { isStaticPodUid } from '../../records/pod.ts';
import type { AddressRecord, Details } from '../allocation.ts';
import type { PoolRef } from '../pool.ts';
import { addressPoolLabels, nodeLabel, NOT_SOLE_LABELS, soleLabels } from './labels.ts';
import { formatHome, parseHome, SOLE_PREFIX } from './sole.ts';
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
  provisionalFor: `${GROUP}/provisional-for`,
  provisionalCount: `${GROUP}/provisional-count`,
  addressPool: `${GROUP}/address-pool`,
  migrating: `${GROUP}/migrating`,
  fence: `${GROUP}/fence`,
} as const;

const RESTORERS = ['node', 'pod', 'claim'] as const;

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

/** What only a sole record says. Release 0.1 would keep these when it rewrites one, so they count on no other. */
export interface SoleFacts {
  /** Its pool, which needs no IPPool. */
  readonly home?: PoolRef;
  /** The `ref` of the owner that it is meant for. Until that is confirmed, nobody may rely on it. */
  readonly provisionalFor?: string;
  /** How many of its AddressPool's addresses the same ADD may be making. */
  readonly provisionalCount?: number;
  /** A migration is under way, and the pool decides which layout the address is in. */
  readonly migrating?: boolean;
}

export interface ReservationContent extends StoredOwner, ReservationFacts, SoleFacts {}

export interface Reservation extends ReservationContent {
  readonly object: OverlappingRangeIPReservation;
}

/** A reservation in the address layout: the only record of its address. */
export interface SoleRecord extends Reservation {
  readonly home: PoolRef;
  readonly address: Address;
}

export const isSole = (reservation: Reservation): reservation is SoleRecord => reservation.home !== undefined;

export const isProvisional = ({ provisionalFor }: Reservation): boolean => provisionalFor !== undefined;

export const poolNameOf = ({ home, pool }: Reservation): string | undefined => home?.name ?? pool;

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
  const id = spec.containerid ?? '';
  const home =
    id.startsWith(SOLE_PREFIX) && facts.address && parseHome(facts.networkName ?? '', facts.pool ?? '');
  return {
    ...facts,
    object,
    id: home ? id.slice(SOLE_PREFIX.length) : id,
    ...(home && soleFactsOf(object, home)),
    podref: spec.podref ?? '',
    ifname: spec.ifname || metadata.annotations?.[ANNOTATIONS.ifname] || undefined,
    podUid: facts.podUid ?? (spec.poduid || undefined),
  };
}

function soleFactsOf({ metadata: { annotations = {} } }: KubeObject, home: PoolRef) {
  return {
    home,
    addressPool: annotations[ANNOTATIONS.addressPool],
    provisionalFor: annotations[ANNOTATIONS.provisionalFor],
    provisionalCount: Number(annotations[ANNOTATIONS.provisionalCount]) || undefined,
    migrating: annotations[ANNOTATIONS.migrating] !== undefined,
  };
}

export function detailsOf(reservation: Reservation): Details {
  const { network, node, podUid, addressPool, writtenAtMs, sticky, reuseDelayMs, restoredBy } = reservation;
  return { network, node, podUid, addressPool, writtenAtMs, sticky, reuseDelayMs, restoredBy };
}

export function addressRecordOf(reservation: Reservation): AddressRecord {
  const { object, address, networkName } = reservation;
  const [owner, details] = [readOwner(reservation), detailsOf(reservation)];
  return {
    metadata: object.metadata,
    owner,
    details,
    provisional: isProvisional(reservation),
    address,
    poolName: poolNameOf(reservation),
    networkName,
  };
}

/** The object to store. Labels, annotations and fields of `base` that are not ours stay. */
export function reservationObject(
  base: KubeObject & Partial<OverlappingRangeIPReservation>,
  content: ReservationContent,
): OverlappingRangeIPReservation {
  const { home, address, provisionalFor } = content;
  const ours: Record<keyof typeof ANNOTATIONS, string | undefined> = {
    address: address && formatAddress(address),
    pool: home ? formatHome(home) : content.pool,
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
    provisionalFor,
    provisionalCount: content.provisionalCount?.toString(),
    addressPool: home && content.addressPool,
    migrating: content.migrating ? 'true' : undefined,
    // An update that changes nothing would keep the version.
    fence: home && base.metadata.resourceVersion,
  };
  const values: Record<string, string | undefined> = ours;
  const annotations = Object.fromEntries(
    Object.entries(ANNOTATIONS).map(([fact, key]) => [key, values[fact]]),
  );
  // The fork's operator deletes a reservation whose `poduid` is not the API object's, as a static pod's never is.
  const poduid = content.podUid && !isStaticPodUid(content.podUid) ? content.podUid : undefined;
  const index =
    home && address
      ? soleLabels(home.networkName, address, readOwner(content), provisionalFor ?? content.podref)
      : NOT_SOLE_LABELS;
  const containerid = home ? SOLE_PREFIX + content.id : content.id;
  return {
    ...base,
    metadata: {
      ...base.metadata,
      labels: defined({
        ...base.metadata.labels,
        ...nodeLabel(content.node),
        ...addressPoolLabels(ours.addressPool, content.podref),
        ...index,
      }),
      annotations: defined({ ...base.metadata.annotations, ...annotations }),
    },
    spec: { ...base.spec, podref: content.podref, ifname: content.ifname, containerid, poduid },
  };
}

export const touchedObject = (object: OverlappingRangeIPReservation): OverlappingRangeIPReservation => ({
  ...object,
  metadata: {
    ...object.metadata,
    annotations: defined({
      ...object.metadata.annotations,
      [ANNOTATIONS.fence]: object.metadata.resourceVersion,
    }),
  },
});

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
