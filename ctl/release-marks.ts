import { type Address, formatAddress, sameAddress } from '../lib/address/address.ts';
import { usesClaim } from '../lib/inventory/facts.ts';
import { isApiError, isForbidden } from '../lib/kube/api-error.ts';
import type { Api } from '../lib/kube/api.ts';
import type { KubeObject, Resource } from '../lib/kube/resource.ts';
import { IPAM_CLAIMS } from '../lib/records/claim.ts';
import { IP_POOLS } from '../lib/records/kinds.ts';
import type { Named } from '../lib/records/names.ts';
import { PODS } from '../lib/records/pod.ts';
import { RELEASE_MARK, withReleaseMark } from '../lib/records/release-mark.ts';
import { openStore } from '../lib/store/open.ts';
import { readableRef } from '../lib/store/owner-ref.ts';
import { isMadeUp } from '../lib/store/owner.ts';
import { messageOf } from '../lib/unknown.ts';
import type { Inventory } from './inventory.ts';
import type { Target } from './release.ts';
import type { Session } from './session.ts';

/**
 * Marks whoever would otherwise have the address restored: its pod, its claim and that claim's pods, or for a container
 * its pool. It comes before the release, since they look for the mark after they miss the records.
 * Returns a warning for each mark that this account may not write.
 */
export async function markReleased(
  { api, namespace }: Session,
  { snapshot }: Inventory,
  { owner: its, poolName: pool, pool: ref }: Target,
  address: Address,
): Promise<string[]> {
  const owner = readableRef(its.ref);
  const sandbox = (its.kind === 'sandbox' && !isMadeUp(its) && its.containerId) || undefined;
  const marks: Promise<string[]>[] = [];
  if (owner?.kind === 'pod') marks.push(mark(api, PODS, owner, address, () => sandbox));
  if (owner?.kind === 'container' && pool !== undefined) {
    if (ref) await openStore(api, namespace).createPoolObject(ref);
    marks.push(mark(api, IP_POOLS, { namespace, name: pool }, address, () => sandbox));
  }
  if (owner?.kind === 'ipamclaim') {
    const claim = snapshot.claims?.get(`${owner.namespace}/${owner.name}`);
    if (claim?.addresses.some((each) => sameAddress(each, address)))
      marks.push(mark(api, IPAM_CLAIMS, owner, address, ({ status }) => status?.ownerPod?.name ?? ''));
    for (const pod of snapshot.pods.values())
      if (usesClaim(pod, owner)) marks.push(mark(api, PODS, pod, address, () => undefined));
  }
  return (await Promise.all(marks)).flat();
}

async function mark<T extends KubeObject>(
  api: Api,
  resource: Resource<T>,
  { namespace, name }: Named,
  address: Address,
  scopeOf: (object: T) => string | undefined,
): Promise<string[]> {
  try {
    for (;;) {
      const object = await api.get(resource, namespace, name);
      if (!object) return [];
      const annotations = {
        [RELEASE_MARK]: withReleaseMark(object.metadata, { address, scope: scopeOf(object) }),
      };
      if ((await api.patch(resource, object.metadata, { metadata: { annotations } })).kind === 'stored')
        return [];
    }
  } catch (error) {
    if (!isForbidden(error) && !isApiError(error, 'rejected')) throw error;
    const risk = `${formatAddress(address)} may be restored for ${resource.kind} ${namespace}/${name}`;
    return [`${risk}, which could not be marked: ${messageOf(error)}`];
  }
}
