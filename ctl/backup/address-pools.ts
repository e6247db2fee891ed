// The plan for a backup's AddressPools.
import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Api } from '../../lib/kube/api.ts';
import {
  ADDRESS_POOLS,
  type AddressPool,
  EXTERNAL_REVISION,
  type ExternalEntry,
} from '../../lib/records/address-pool.ts';
import { mirrorConditions } from '../../lib/records/integrations.ts';
import { GROUP } from '../../lib/records/kinds.ts';
import { conflict, type Decision, obsolete } from './step.ts';

/** A create cannot carry a status. So a pool drains, with this mark, until it knows what others hold. */
const RESTORING = `${GROUP}/restoring`;

const isRestoring = ({ metadata }: AddressPool): boolean => metadata.annotations?.[RESTORING] !== undefined;

export function planAddressPool(saved: AddressPool, now: AddressPool | undefined): Decision {
  if (saved.metadata.deletionTimestamp) return obsolete('it was being deleted');
  if (!now) return { result: 'missing', write: ({ api }) => create(api, saved) };
  if (now.metadata.deletionTimestamp) return conflict('it is being deleted');
  const changed = changedFields(saved, now);
  if (changed.length > 0) return conflict(`it exists with another ${changed.join(', ')}`);
  if (!isRestoring(now) && lackingEntries(saved, now).length === 0) return { result: 'present' };
  return { result: 'missing', reason: 'it lacks what others hold', write: ({ api }) => complete(api, saved) };
}

function changedFields(saved: AddressPool, now: AddressPool): string[] {
  const [before, after]: Record<string, unknown>[] = [{ ...saved.spec }, { ...now.spec }];
  return Object.keys({ ...before, ...after })
    .filter(
      (key) => !(key === 'draining' && isRestoring(now)) && !isDeepStrictEqual(before?.[key], after?.[key]),
    )
    .map((key) => `spec.${key}`);
}

/** An integration that has heard from its server knows better than the backup. */
function lackingEntries(saved: AddressPool, { status }: AddressPool): ExternalEntry[] {
  return (saved.status?.external ?? []).filter(
    ({ source }) =>
      !status?.external?.some((each) => each.source === source) &&
      !status?.conditions?.some(
        (each) => each.type === mirrorConditions(source).synced && each.status === 'True',
      ),
  );
}

async function create(api: Api, saved: AddressPool): Promise<void> {
  const { metadata, spec, status } = saved;
  const { name, labels, annotations } = metadata;
  if (!spec || !status?.external?.length) {
    await api.create(ADDRESS_POOLS, { metadata: { name, labels, annotations }, spec });
    return;
  }
  const marked = { name, labels, annotations: { ...annotations, [RESTORING]: 'true' } };
  await api.create(ADDRESS_POOLS, { metadata: marked, spec: { ...spec, draining: true } });
  await complete(api, saved);
}

/** The mark goes first and is removed last, so that a repeat still tells the nodes of a status that has changed. */
async function complete(api: Api, saved: AddressPool): Promise<void> {
  for (;;) {
    const now = await api.get(ADDRESS_POOLS, undefined, saved.metadata.name);
    if (!now || changedFields(saved, now).length > 0) return;
    const lacking = lackingEntries(saved, now);
    if (lacking.length === 0 && !isRestoring(now)) return;
    const patch = (changes: object, part?: 'status') =>
      api.patch(ADDRESS_POOLS, now.metadata, { ...changes }, part);
    if (!isRestoring(now)) await patch({ metadata: { annotations: { [RESTORING]: 'true' } } });
    else if (lacking.length > 0) {
      const written = await patch(
        { status: { external: [...(now.status?.external ?? []), ...lacking] } },
        'status',
      );
      // An older CRD prunes the field, which leaves the version as it was.
      if (
        written.kind === 'stored' &&
        written.object.metadata.resourceVersion === now.metadata.resourceVersion
      )
        return;
    } else {
      const annotations = { [RESTORING]: null, [EXTERNAL_REVISION]: randomUUID() };
      await patch({ metadata: { annotations }, spec: { draining: saved.spec?.draining ?? null } });
    }
  }
}
