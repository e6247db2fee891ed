import { Refusal } from '../common/refusal.ts';
import type { NetBox } from '../netbox/client.ts';
import { HASH_FIELD, markOn, type Requester, standingOf } from './ownership.ts';
import { type L2vpnRecord, linkTo } from './records.ts';

export const identifierTaken = (identifier: number | null, holder: string): Refusal =>
  new Refusal(
    'IdentifierTaken',
    `Identifier ${identifier} belongs to ${holder}: free it, or ask for another`,
  );

export const nameTaken = (netbox: NetBox, name: string): Refusal =>
  new Refusal(
    'NameTaken',
    `Another L2VPN in NetBox is called "${netbox.quote(name)}": rename one of the two`,
  );

/** Why the requester cannot have the identifier of this record. */
export function refusalBy(netbox: NetBox, record: L2vpnRecord, requester: Requester): Refusal {
  const title = `L2VPN "${netbox.quote(record.name)}" (${linkTo(netbox, record)})`;
  const stored = record.custom_fields[HASH_FIELD];
  const standing = standingOf(record, requester);
  if (standing === 'moved') {
    const cluster = netbox.quote(markOn(record)?.cluster);
    const remedy = 'delete the claim here, which leaves NetBox alone, or only its L2VPN to take it back';
    return new Refusal(
      'RestoredElsewhere',
      `Cluster ${cluster} has restored ${title} with the same claim: ${remedy}`,
    );
  }
  if (standing !== 'mismatch') {
    const hasOtherHash = stored && requester.hash && stored !== requester.hash;
    return identifierTaken(
      record.identifier,
      hasOtherHash ? `${title}, which has another restoration hash` : title,
    );
  }
  const hashes = `${netbox.quote(stored || 'none')}, and this object has ${netbox.quote(requester.hash ?? 'none')}`;
  const remedy = `if it is this object's, correct its custom field ${HASH_FIELD}`;
  return new Refusal('RestorationHashMismatch', `The restoration hash of ${title} is ${hashes}: ${remedy}`);
}
