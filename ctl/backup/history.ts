import { ADDRESS_HISTORIES, type AddressHistory } from '../../lib/records/address-history.ts';
import type { Store } from '../../lib/store/store.ts';
import { type Decision, obsolete } from './step.ts';

/** Parts are numbered in the order of their events, so two histories cannot be merged. */
export function planHistory(saved: readonly AddressHistory[], now: readonly AddressHistory[]): Decision {
  const events = new Map(saved.map(({ metadata, spec }) => [metadata.name, spec.events]));
  if (!now.every(({ metadata, spec }) => events.get(metadata.name) === spec.events))
    return obsolete('the operator has written its own since');
  const present = new Set(now.map(({ metadata }) => metadata.name));
  const missing = saved.filter(({ metadata }) => !present.has(metadata.name));
  return missing.length > 0
    ? { result: 'missing', write: (store) => createParts(store, missing) }
    : { result: 'present' };
}

/** The newest first, so that an operator which starts meanwhile goes on from there. */
async function createParts({ api, namespace }: Store, parts: readonly AddressHistory[]): Promise<void> {
  for (const { metadata, spec } of parts.toSorted((a, b) => b.spec.sequence - a.spec.sequence)) {
    const { name, labels, annotations } = metadata;
    const created = await api.create(ADDRESS_HISTORIES, {
      metadata: { name, namespace, labels, annotations },
      spec,
    });
    if (created.kind === 'conflict') return;
  }
}
