// Finds or takes a claim's identifier. See `slugFor` for the lock.
import type { L2VPNClaim } from '../../../lib/records/l2vpn.ts';
import { Refusal } from '../common/refusal.ts';
import type { NetBox } from '../netbox/client.ts';
import { findTenant } from '../netbox/lookup.ts';
import { boundsOf, specFor } from './child.ts';
import { fieldsFor, slugFor, type Spec } from './fields.ts';
import { claimRequester, mayUse, type Requester } from './ownership.ts';
import type { Parts } from './parts.ts';
import {
  type Bounds,
  createRecord,
  deleteRecord,
  type L2vpnRecord,
  recordsAt,
  recordsBetween,
} from './records.ts';
import { identifierTaken, nameTaken, refusalBy } from './refusals.ts';

/** Each lost race means that someone else has made progress. After this many, the other claims get a turn. */
const MOST_TRIES = 20;

/** The identifiers that other objects of this cluster have. They stay theirs if someone deletes their records. */
export function heldHere({ l2vpns, claims }: Parts, { object }: Requester): Map<number, string> {
  const held = new Map<number, string>();
  for (const [key, { spec, status }] of l2vpns.entries())
    if (key !== object && status?.id !== undefined) held.set(spec.identifier, `L2VPN ${key}`);
  for (const [key, { status }] of claims.entries())
    if (key !== object && status?.identifier !== undefined) held.set(status.identifier, `L2VPNClaim ${key}`);
  return held;
}

export const slugHolder = (identifier: number): string => `the L2VPN with the slug ${slugFor(identifier)}`;

function firstFree({ first, last }: Bounds, taken: ReadonlySet<number | null | undefined>): number {
  let identifier = first;
  while (taken.has(identifier)) identifier++;
  if (identifier <= last) return identifier;
  const remedy = 'free one in NetBox, or make a claim with another range';
  throw new Refusal('RangeExhausted', `Every identifier from ${first} to ${last} is taken: ${remedy}`);
}

/** Gives the spec of the claim's L2VPN, once NetBox has its record. */
export async function reserve(parts: Parts, claim: L2VPNClaim): Promise<Spec> {
  const netbox = await parts.connect();
  const requester = claimRequester(claim, parts.cluster);
  const bounds = boundsOf(claim);
  const isExact = (claim.status?.identifier ?? claim.spec.identifier) !== undefined;
  const tenant = await findTenant(netbox, claim.spec.tenant);
  const held = heldHere(parts, requester);
  const names = [...requester.names];

  function choose(records: readonly L2vpnRecord[]): number {
    if (!isExact) {
      // A claim with a range has a choice, so it leaves alone what others are waiting for.
      const awaited = [...parts.claims.values(), ...parts.l2vpns.values()].map(({ spec }) => spec.identifier);
      return firstFree(
        bounds,
        new Set([...records.map((each) => each.identifier), ...held.keys(), ...awaited]),
      );
    }
    const [[record], holder] = [records, held.get(bounds.first)];
    if (record) throw refusalBy(netbox, record, requester);
    if (holder) throw identifierTaken(bounds.first, holder);
    return bounds.first;
  }

  for (let tries = 0; tries < MOST_TRIES; tries++) {
    // A create whose reply was lost, or that an earlier leader sent, is found like one from an earlier cluster.
    const records = await recordsBetween(netbox, bounds);
    const own = records.find((each) => mayUse(each, requester));
    if (own?.identifier) return specFor(claim, own.identifier, own.name);
    const [name] = names;
    if (name === undefined) throw nameTaken(netbox, requester.names.at(-1) ?? '');
    const spec = specFor(claim, choose(records), name);
    const write = await createRecord(netbox, fieldsFor(spec, tenant, requester));
    if (write.kind === 'stored') {
      if (await keepIfAlone(netbox, write.record, spec.identifier)) return spec;
      continue;
    }
    if (write.slug) held.set(spec.identifier, slugHolder(spec.identifier));
    if (write.name) names.shift();
  }
  throw new Error(`others were faster ${MOST_TRIES} times in taking an identifier`);
}

/** People and other programs do not take the lock, so a new record gives way to one that they made meanwhile. */
async function keepIfAlone(netbox: NetBox, record: L2vpnRecord, identifier: number): Promise<boolean> {
  if ((await recordsAt(netbox, identifier)).every(({ id }) => id === record.id)) return true;
  await deleteRecord(netbox, record);
  return false;
}
