import { gunzipSync, gzipSync } from 'node:zlib';
import type { Api } from '../kube/api.ts';
import { ifReadable } from '../kube/tables.ts';
import {
  ADDRESS_HISTORIES,
  type AddressHistory,
  HISTORY_OBSERVED,
  type Period,
} from '../records/address-history.ts';
import { LEASE_NAME, LEASES } from '../records/lease.ts';
import { isObject } from '../unknown.ts';
import type { HistoryEvent } from './events.ts';

/** Far more than a part that the operator wrote unpacks to. */
const MOST_UNPACKED_BYTES = 8 * 2 ** 20;

export interface StoredHistory {
  /** Oldest first. */
  readonly parts: readonly AddressHistory[];
  /** Those of the last part, with what the Lease adds. */
  readonly lastObserved: readonly Period[];
  /** From when on an address without a tenure was free. */
  readonly completeSince?: string;
  /** The times at which a part begins that is missing or damaged. */
  readonly lostFrom: readonly string[];
}

export const packEvents = (events: readonly HistoryEvent[]): string =>
  gzipSync(JSON.stringify(events)).toString('base64');

/** Undefined for a part that is damaged. */
export function unpackEvents({ spec }: AddressHistory): HistoryEvent[] | undefined {
  try {
    const text = gunzipSync(Buffer.from(spec.events, 'base64'), {
      maxOutputLength: MOST_UNPACKED_BYTES,
    }).toString();
    const events: unknown = JSON.parse(text);
    const isEvent = (each: unknown) =>
      isObject(each) && [each.at, each.address, each.owner].every((value) => typeof value === 'string');
    return Array.isArray(events) && events.every(isEvent) ? (events as HistoryEvent[]) : undefined;
  } catch {
    return undefined;
  }
}

/** What the Lease says: no event of this time is missing from the parts up to `sequence`. */
type Note = Period & { readonly sequence: number };

export const formatNote = ({ from, until, sequence }: Note): string => `${from} ${until} ${sequence}`;

/** Hands `read` each event, oldest part first. */
export async function readHistory(
  api: Api,
  namespace: string,
  read: (event: HistoryEvent) => void,
): Promise<StoredHistory> {
  const list = async () =>
    (await api.list(ADDRESS_HISTORIES, namespace)).sort((a, b) => a.spec.sequence - b.spec.sequence);
  // The Lease is read before the parts, since it vouches only for what was written before it.
  const early = await readNote(api, namespace);
  let parts = await list();
  const { leaseNamespace = namespace } = parts.at(-1)?.spec ?? {};
  const note = leaseNamespace === namespace ? early : await readNote(api, leaseNamespace);
  if (leaseNamespace !== namespace) parts = await list();

  const readable = parts.filter((part) => {
    const events = unpackEvents(part);
    events?.forEach(read);
    return events !== undefined;
  });
  const last = readable.at(-1)?.spec;
  const needed = readable.filter(({ spec }) => spec.sequence >= (last?.first ?? 0));
  const isWhole =
    last === parts.at(-1)?.spec && needed.length === (last?.sequence ?? 0) - (last?.first ?? 0) + 1;
  const lastObserved = (last?.observed ?? []).map((period, index, all) =>
    note &&
    note.sequence === last?.sequence &&
    index === all.length - 1 &&
    note.from <= period.until &&
    period.until < note.until
      ? { ...period, until: note.until }
      : period,
  );
  const lostFrom = readable
    .filter(
      ({ spec }, index) => (readable[index + 1]?.spec.sequence ?? spec.sequence + 1) > spec.sequence + 1,
    )
    .map(({ spec }) => spec.observed.at(-1)?.until ?? '');
  return { parts, lastObserved, lostFrom, completeSince: isWhole ? last?.completeSince : undefined };
}

/** When the operator was watching, oldest first. */
export function periodsOf({ parts, lastObserved }: StoredHistory): Period[] {
  const periods: Period[] = [];
  for (const period of [...parts.slice(0, -1).flatMap(({ spec }) => spec.observed), ...lastObserved]) {
    const last = periods.at(-1);
    if (!last || last.until < period.from) periods.push(period);
    else if (last.until < period.until)
      periods[periods.length - 1] = { from: last.from, until: period.until };
  }
  return periods;
}

async function readNote(api: Api, namespace: string): Promise<Note | undefined> {
  const lease = await ifReadable(api.getMetadata(LEASES, namespace, LEASE_NAME));
  const [from, until, sequence] = lease?.metadata.annotations?.[HISTORY_OBSERVED]?.split(' ') ?? [];
  return from && until ? { from, until, sequence: Number(sequence) } : undefined;
}
