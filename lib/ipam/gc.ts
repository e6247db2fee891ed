import type { Attachment } from '../cni/call.ts';
import { allSettled } from '../concurrency.ts';
import type { Network } from '../config/network.ts';
import { isForbidden } from '../kube/api-error.ts';
import { usesAddress } from '../records/pod.ts';
import type { AddressRecord, Allocation, Place } from '../store/allocation.ts';
import type { Context } from './context.ts';
import { del } from './del.ts';
import { poolsFor } from './node-ranges.ts';
import { readPod } from './pods.ts';

const attachmentKey = ({ containerId, ifName }: Attachment): string => `${containerId}/${ifName}`;

/**
 * Frees this node's attachments of this network that the runtime does not list. Pools are shared by all nodes, so only
 * a journal or a record that names this node makes an attachment a candidate.
 */
export async function collectGarbage(
  context: Context,
  network: Network,
  valid: readonly Attachment[],
): Promise<void> {
  const { store, journal, node } = context;
  const candidates = new Map<string, { attachment: Attachment; also: Place[] }>();
  for (const { subject } of journal.all()) {
    if (
      subject?.network === network.name &&
      subject.node === node &&
      subject.kubeconfig === context.kubeconfig
    ) {
      candidates.set(attachmentKey(subject), { attachment: subject, also: [] });
    }
  }
  const pools = await poolsFor(context, network);
  for (const { owner, address, poolName, details } of await recordsOfNode(context)) {
    const pool = pools.find(({ name }) => name === poolName);
    if (!pool || !address || owner.kind !== 'sandbox' || !owner.ifName) continue;
    if (details.node !== node || details.network !== network.name) continue;
    const attachment = { containerId: owner.containerId, ifName: owner.ifName };
    const candidate = candidates.get(attachmentKey(attachment)) ?? { attachment, also: new Array<Place>() };
    candidate.also.push({ pool: { ...pool, reservations: true }, address });
    candidates.set(attachmentKey(attachment), candidate);
  }
  for (const attachment of valid) candidates.delete(attachmentKey(attachment));

  const confirm = async ({ owner, address }: Allocation): Promise<boolean> => {
    const pod = owner.kind === 'sandbox' && owner.pod && (await readPod(store.api, owner.pod));
    return !pod || !usesAddress(pod, address);
  };
  await allSettled(
    [...candidates.values()].map(({ attachment, also }) =>
      del(context, undefined, attachment, { also, confirm }),
    ),
  );
}

const recordsOfNode = ({ store, node, warn }: Context): Promise<AddressRecord[]> =>
  store.findOnNode(node).catch((error: unknown) => {
    if (!isForbidden(error)) throw error;
    warn("may not list reservations, so GC sees only this node's journal");
    return [];
  });
