import { ifReadable } from '../lib/kube/tables.ts';
import { IP_POOLS, RESERVATIONS } from '../lib/records/kinds.ts';
import { some } from '../lib/words.ts';
import type { Session } from './session.ts';
import { findWorkloads } from './workloads.ts';

/**
 * A context's namespace is often an application's. An audit there would find nothing wrong, or rebuild pools where
 * no plugin looks. So a namespace that has no pools, and was not asked for, gives way to the installer's.
 */
export async function locateRecords(session: Session, askedFor: boolean): Promise<Session> {
  const { api, namespace, terminal } = session;
  const poolsIn = (scope?: string) => ifReadable(api.list(IP_POOLS, scope, { metadataOnly: true }));
  // In the address layout a pool has no object. One page is enough to tell.
  const reservationsIn = async (scope?: string) =>
    (
      await ifReadable(
        api.pages(RESERVATIONS, scope, { metadataOnly: true, limit: scope ? 1 : undefined }).next(),
      )
    )?.value?.items;
  if ((await poolsIn(namespace))?.length || (await reservationsIn(namespace))?.length) return session;

  const workloads = askedFor ? [] : ((await ifReadable(findWorkloads(session))) ?? []);
  const installed = new Set(
    workloads.filter(({ role }) => role === 'installer').map((each) => each.namespace),
  );
  const [home = namespace] = installed.size === 1 ? installed : [];
  if (home !== namespace) {
    terminal.note(`Using namespace ${home}, where Whereabouts is installed.`);
    return { ...session, namespace: home };
  }
  const others = new Set(
    [...((await poolsIn()) ?? []), ...((await reservationsIn()) ?? [])].map(
      ({ metadata }) => metadata.namespace ?? '',
    ),
  );
  if (others.size > 0 && !others.has(namespace)) {
    terminal.note(
      `Namespace ${namespace} has no pools. There are some in ${some([...others])}: choose with -n.`,
    );
  }
  return session;
}
