// Keeps one L2VPN in NetBox.
import { type L2VPN, L2VPN_CLAIMS, L2VPNS } from '../../../lib/records/l2vpn.ts';
import { setFinalizer } from '../../runtime/finalizers.ts';
import type { NetBox } from '../netbox/client.ts';
import { findTenant, isCalled } from '../netbox/lookup.ts';
import { isChildOf, isOwnedBy } from './child.ts';
import { fieldsFor, shows, slugFor } from './fields.ts';
import { heldHere, slugHolder } from './identifiers.ts';
import { l2vpnRequester, mayUse, netBoxName, type Requester, standingOf } from './ownership.ts';
import type { Next, Parts } from './parts.ts';
import {
  createRecord,
  deleteRecord,
  type L2vpnRecord,
  linkTo,
  recordsAt,
  recordWithSlug,
  updateRecord,
} from './records.ts';
import { identifierTaken, nameTaken, refusalBy } from './refusals.ts';
import { report, reportFailure } from './report.ts';

const FINALIZER = 'l2vpn.netbox.dev/finalizer';

export async function reconcileL2vpn(parts: Parts, l2vpn: L2VPN): Promise<Next> {
  const { api } = parts;
  const { metadata } = l2vpn;
  if (await setFinalizer(api, L2VPNS, metadata, FINALIZER, true)) return 'again';
  try {
    if (!metadata.deletionTimestamp) return await keep(parts, l2vpn);
    if (!metadata.finalizers?.includes(FINALIZER)) return 'done';
    await release(parts, l2vpn);
    await setFinalizer(api, L2VPNS, metadata, FINALIZER, false);
    return 'again';
  } catch (error) {
    return reportFailure(parts, L2VPNS, l2vpn, error);
  }
}

/** The records with its identifier, or else its own if someone has given that another. */
async function recordsFor(netbox: NetBox, { spec, status }: L2VPN, requester: Requester) {
  const records = await recordsAt(netbox, spec.identifier);
  if (records.length > 0) return records;
  const renumbered = await recordWithSlug(netbox, status?.slug ?? slugFor(spec.identifier));
  return renumbered && mayUse(renumbered, requester) ? [renumbered] : [];
}

async function keep(parts: Parts, l2vpn: L2VPN): Promise<Next> {
  const netbox = await parts.connect();
  const requester = l2vpnRequester(l2vpn, parts.cluster);
  const records = await recordsFor(netbox, l2vpn, requester);
  const own = records.find((each) => mayUse(each, requester));
  const rival = records.find((each) => each !== own);
  if (rival) throw refusalBy(netbox, rival, requester);
  const { identifier } = l2vpn.spec;
  const holder = own ? undefined : heldHere(parts, requester).get(identifier);
  if (holder) throw identifierTaken(identifier, holder);
  const record = await bringInLine(netbox, l2vpn, requester, own);
  const { id, slug, last_updated: lastUpdated } = record;
  const Ready = {
    status: 'True',
    reason: 'L2VPNReservedInNetbox',
    message: `NetBox has it with identifier ${identifier}`,
  } as const;
  return report(
    parts,
    L2VPNS,
    l2vpn,
    { Ready },
    { id, slug, url: linkTo(netbox, record), ...(lastUpdated && { lastUpdated }) },
  );
}

async function bringInLine(netbox: NetBox, l2vpn: L2VPN, requester: Requester, own?: L2vpnRecord) {
  const spec = { ...l2vpn.spec, name: netBoxName(l2vpn) };
  const tenant =
    own?.tenant && isCalled(own.tenant, spec.tenant ?? '')
      ? own.tenant.id
      : await findTenant(netbox, spec.tenant);
  const fields = fieldsFor(spec, tenant, requester, own);
  if (own && shows(own, fields)) return own;
  const write = await (own ? updateRecord(netbox, own, fields) : createRecord(netbox, fields));
  if (write.kind === 'stored') return write.record;
  throw write.slug
    ? identifierTaken(spec.identifier, slugHolder(spec.identifier))
    : nameTaken(netbox, spec.name);
}

async function release(parts: Parts, l2vpn: L2VPN): Promise<void> {
  if (l2vpn.spec.preserveInNetbox) return;
  // While there is a claim, the identifier is the claim's to keep or free.
  const claim = await parts.api.get(L2VPN_CLAIMS, l2vpn.metadata.namespace, l2vpn.metadata.name);
  if (claim && (isOwnedBy(l2vpn, claim) || isChildOf(l2vpn, claim))) return;
  const netbox = await parts.connect();
  const requester = l2vpnRequester(l2vpn, parts.cluster);
  for (const record of await recordsFor(netbox, l2vpn, requester))
    if (standingOf(record, requester) === 'ours') await deleteRecord(netbox, record);
}
