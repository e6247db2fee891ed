// How an ADD takes up a sole record that is the requester's already, or its predecessor's.
import type { Source } from '../../allocation/requests.ts';
import { canHandOut } from '../../config/ranges.ts';
import { type AddContext, SearchAgain } from '../common/add-context.ts';
import { isTerminating } from '../common/reservations.ts';
import { type RangeRequest, serves } from '../common/satisfy.ts';
import { isSole, type Reservation, type SoleRecord } from '../format/reservation.ts';
import { readOwner, storeOwner } from '../format/stored-owner.ts';
import { readSettled } from '../migration/settle.ts';
import { goneError } from '../requester.ts';
import { isWithin, soleAllocation } from './records.ts';
import { neighbourAt, recordContent, writeRecord } from './write.ts';

const recordsFor = ({ source }: RangeRequest, found: readonly Reservation[]): SoleRecord[] =>
  found.filter(isSole).filter((record) => isWithin(source, record));

/** Adopts the record that best serves the request. */
export async function adoptRecord(context: AddContext, request: RangeRequest, found: readonly Reservation[]) {
  const { requester } = context;
  const { range } = request.source;
  const { id } = storeOwner(requester.owner);
  const { grants } = requester.operation.before;
  const rank = (record: SoleRecord): number =>
    (record.id === id ? 0 : 4) +
    (canHandOut(range, record.address) ? 0 : 2) +
    Number(record.restoredBy === 'pod');
  const granted = ({ address }: SoleRecord): number =>
    grants.findLastIndex((each) => each.address.value === address.value);
  const candidates = recordsFor(request, found).sort(
    (a, b) => rank(a) - rank(b) || granted(b) - granted(a) || (b.writtenAtMs ?? 0) - (a.writtenAtMs ?? 0),
  );
  for (const record of candidates) if (await adopt(context, request, record)) return record.address;
  return undefined;
}

async function adopt(context: AddContext, request: RangeRequest, first: SoleRecord): Promise<boolean> {
  const { client, requester, made } = context;
  const place = { pool: request.source.pool, address: first.address };
  for (let record: SoleRecord | undefined = first; ;) {
    if (!(await mayAdopt(context, request, record))) return false;
    const isOwn =
      record.id === storeOwner(requester.owner).id &&
      record.node === requester.details.node &&
      !isTerminating(record);
    const isInOrder = made.originOf(place, requester) === 'intact' && !made.wrote;
    if (isOwn && (isInOrder || record.writer === requester.operation.call)) return true;
    if (requester.unseen && record.sticky) throw goneError(record.podref, record.address);
    made.markInherited(place);
    // Even one that is the requester's: a delete that a dead caller left in flight must fail.
    const content = recordContent(context, request.source, place.address);
    const addressPool = staysCounted(request.source, record) ? record.addressPool : content.addressPool;
    const written = await writeRecord(context, place, { ...content, addressPool }, record);
    if (written.kind === 'stored') return true;
    const found: Reservation[] = await readSettled(client, place.pool, place.address);
    [record] = recordsFor(request, found);
    if (!record) throw new SearchAgain();
  }
}

/** Whether it stays with the AddressPool that gave it, if any. It has not been counted against another's quota. */
const staysCounted = ({ terms, range }: Source, { address }: SoleRecord): boolean =>
  terms !== undefined &&
  (terms.quota !== undefined || terms.closed !== undefined || !canHandOut(range, address));

async function mayAdopt(context: AddContext, request: RangeRequest, record: SoleRecord) {
  const { requester } = context;
  const { pool } = request.source;
  const { address } = record;
  const owner = readOwner(record);
  const relation = record.provisionalFor === undefined ? requester.relationTo(owner) : 'other';
  if (relation === 'other' || !serves(request, requester, owner, address)) return false;
  if (record.id !== storeOwner(requester.owner).id && (await neighbourAt(context, { pool, address })))
    return false;
  const details = () => Promise.resolve(soleAllocation(record).details);
  return relation === 'own' || requester.mayTakeOver({ address, owner, details });
}
