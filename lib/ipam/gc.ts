import type { Attachment } from '../cni/call.ts';
import type { Network } from '../config/network.ts';
import { isForbidden } from '../kube/api-error.ts';
import { isHold } from '../records/hold.ts';
import { RESERVATIONS } from '../records/kinds.ts';
import { ownerOf } from '../records/owner.ts';
import { usesAddress } from '../records/pod.ts';
import { nodeSelectorFor, readReservation, type Reservation } from '../records/reservation.ts';
import type { Context } from './addition.ts';
import { del, type Lead } from './del.ts';
import { readPod } from './pods.ts';
import type { Holding } from './release.ts';
import { allSettled } from './settle.ts';
import { poolsFor } from './sources.ts';

const keyOf = ({ containerId, ifName }: Attachment): string => `${containerId}/${ifName}`;

/**
 * Frees this node's attachments of this network that the runtime does not list. Pools are shared by all nodes, so only
 * a note or a reservation that names this node makes an attachment a candidate.
 */
export async function collectGarbage(
  context: Context,
  network: Network,
  valid: readonly Attachment[],
): Promise<void> {
  const { store, notes, node } = context;
  const candidates = new Map<string, { attachment: Attachment; also: Lead[] }>();
  for (const { subject } of notes.all()) {
    if (
      subject?.network === network.name &&
      subject.node === node &&
      subject.kubeconfig === context.kubeconfig
    ) {
      candidates.set(keyOf(subject), { attachment: subject, also: [] });
    }
  }
  const pools = await poolsFor(store, network, node);
  for (const { id, ifname, address, ...facts } of await reservationsOfNode(context)) {
    const pool = pools.find(({ name }) => name === facts.pool);
    if (!pool || !ifname || !address || isHold(id) || facts.node !== node || facts.network !== network.name)
      continue;
    const attachment = { containerId: id, ifName: ifname };
    const candidate = candidates.get(keyOf(attachment)) ?? { attachment, also: new Array<Lead>() };
    candidate.also.push({ pool: { ...pool, reservations: true }, address });
    candidates.set(keyOf(attachment), candidate);
  }
  for (const attachment of valid) candidates.delete(keyOf(attachment));

  const approve = async ({ entry }: Holding): Promise<boolean> => {
    const owner = ownerOf(entry.podref);
    const pod = owner?.kind === 'pod' ? await readPod(store.api, owner) : undefined;
    return !pod || !usesAddress(pod, entry.address);
  };
  await allSettled(
    [...candidates.values()].map(({ attachment, also }) =>
      del(context, undefined, attachment, { also, approve }),
    ),
  );
}

async function reservationsOfNode({ store, node, warn }: Context): Promise<Reservation[]> {
  try {
    return (
      await store.api.list(RESERVATIONS, store.namespace, { labelSelector: nodeSelectorFor(node) })
    ).map(readReservation);
  } catch (error) {
    if (!isForbidden(error)) throw error;
    warn("may not list reservations, so GC sees only this node's notes");
    return [];
  }
}
