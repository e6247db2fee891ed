import { isApiError } from '../../lib/kube/api-error.ts';
import type { Api } from '../../lib/kube/api.ts';
import type { KubeObject, Resource } from '../../lib/kube/resource.ts';
import { ADDRESS_HISTORIES } from '../../lib/records/address-history.ts';
import { ADDRESS_POOLS } from '../../lib/records/address-pool.ts';
import { NODE_SLICE_POOLS } from '../../lib/records/kinds.ts';
import { asStored, listWholeObjects } from '../../lib/store/backup.ts';
import { allocationsIn, listPools } from '../../lib/store/listing.ts';
import { VERSION } from '../../lib/version.ts';
import { counted } from '../../lib/words.ts';
import { Exit, Refusal } from '../exit.ts';
import type { Session } from '../session.ts';
import { existingFile, STANDARD_STREAM, writeText } from './file.ts';
import { type Backup, countsOf, formatBackup } from './format.ts';

export interface BackupFlags {
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

/** A kind that the cluster lacks has no objects. One that may not be read is an error: the backup would be partial. */
export async function listIfServed<T extends KubeObject>(
  api: Api,
  resource: Resource<T>,
  namespace?: string,
) {
  try {
    return await api.list(resource, namespace);
  } catch (error) {
    if (isApiError(error, 'no-such-kind')) return [];
    throw error;
  }
}

async function takeBackup({ api, namespace }: Session): Promise<Backup> {
  const origin = { namespace, createdAt: new Date(api.clock.now()).toISOString(), release: VERSION };
  const [objects, slices, addressPools, history] = await Promise.all([
    listWholeObjects(api, namespace),
    listIfServed(api, NODE_SLICE_POOLS, namespace),
    listIfServed(api, ADDRESS_POOLS),
    listIfServed(api, ADDRESS_HISTORIES, namespace),
  ]);
  return { ...objects, origin, slices, addressPools, history };
}

export async function backup(session: Session, file: string, flags: BackupFlags): Promise<Exit> {
  const { namespace, terminal } = session;
  const existing = file === STANDARD_STREAM ? undefined : await existingFile(file);
  // After a loss, the older file is the one that is needed.
  if (existing && !flags.yes && !flags.dryRun && !(await terminal.confirm(`Replace ${file}?`)))
    throw new Refusal(`${file} exists: choose another name, or add --yes to replace it`);
  terminal.progress('Reading the records');
  const saved = await takeBackup(session);
  if (!flags.dryRun) await writeText(existing ?? file, formatBackup(saved));

  const pools = listPools(asStored(saved));
  const addresses = pools.flatMap(allocationsIn).length;
  const contents = [
    `${counted(addresses, 'address')} in ${counted(pools.length, 'pool')} of namespace ${namespace}`,
    counted(saved.addressPools.length, 'AddressPool'),
    `${counted(saved.slices.length, 'NodeSlicePool')} and ${counted(saved.history.length, 'part')} of the history`,
  ];
  const summary = `${flags.dryRun ? 'Would save' : 'Saved'} ${contents.join(', ')}.`;
  if (file === STANDARD_STREAM) terminal.note(summary);
  else
    terminal.show({
      data: { ...saved.origin, file, written: !flags.dryRun, addresses, objects: countsOf(saved) },
      draw: (page) => page.paragraph(summary),
    });
  return Exit.healthy;
}
