// A backup is lines of JSON: a header, one API object a line, and a last line with the digest of all before it.
import { createHash } from 'node:crypto';
import { z } from 'zod';
import type { KubeObject, Resource } from '../../lib/kube/resource.ts';
import { ADDRESS_HISTORIES, type AddressHistory } from '../../lib/records/address-history.ts';
import { ADDRESS_POOLS, type AddressPool } from '../../lib/records/address-pool.ts';
import { IP_POOLS, NODE_SLICE_POOLS, type NodeSlicePool, RESERVATIONS } from '../../lib/records/kinds.ts';
import type { WholeObjects } from '../../lib/store/backup.ts';
import { tryJson } from '../../lib/unknown.ts';
import { VERSION } from '../../lib/version.ts';

const FORMAT = 'whereabouts-backup';
/** Grows when an older release could not restore the file, as with a new kind. Every earlier one must still open. */
const FORMAT_VERSION = 1;

export interface Backup extends WholeObjects {
  readonly origin: z.infer<typeof Origin>;
  readonly slices: readonly NodeSlicePool[];
  readonly addressPools: readonly AddressPool[];
  readonly history: readonly AddressHistory[];
}

const KINDS = {
  pools: IP_POOLS,
  reservations: RESERVATIONS,
  slices: NODE_SLICE_POOLS,
  addressPools: ADDRESS_POOLS,
  history: ADDRESS_HISTORIES,
} as const;
const PARTS = Object.keys(KINDS) as (keyof typeof KINDS)[];

const Header = z.object({
  format: z.literal(FORMAT),
  version: z.int().positive(),
  release: z.string().optional(),
});
const Origin = z.object({ namespace: z.string(), createdAt: z.iso.datetime(), release: z.string() });
const Trailer = z.object({ sha256: z.string() });
const Saved = z.looseObject({
  kind: z.enum(PARTS.map((part) => KINDS[part].kind)),
  metadata: z.looseObject({ name: z.string(), annotations: z.record(z.string(), z.string()).optional() }),
  spec: z.looseObject({}).default({}),
});

const digestOf = (text: string): string => createHash('sha256').update(text).digest('hex');

/** The number of objects, by kind. */
export const countsOf = (backup: Backup): Record<string, number> =>
  Object.fromEntries(PARTS.map((part) => [KINDS[part].kind, backup[part].length]));

export function formatBackup(backup: Backup): string {
  const objects = PARTS.flatMap((part) =>
    backup[part].map(({ metadata, ...rest }: KubeObject) => ({
      apiVersion: KINDS[part].apiVersion,
      kind: KINDS[part].kind,
      metadata: { ...metadata, managedFields: undefined },
      ...rest,
    })),
  );
  const body = [{ format: FORMAT, version: FORMAT_VERSION, ...backup.origin }, ...objects]
    .map((line) => `${JSON.stringify(line)}\n`)
    .join('');
  return `${body}${JSON.stringify({ sha256: digestOf(body) })}\n`;
}

/** `name` is for its errors. */
export function parseBackup(text: string, name: string): Backup {
  const refuse = (problem: string) => new Error(`${name} ${problem}`);
  if (text.trim() === '') throw refuse('is empty: the command that wrote it may have failed');
  const lines = text.trimEnd().split('\n');
  const first = tryJson(lines[0] ?? '');
  const header = Header.safeParse(first).data;
  if (!header && !text.startsWith(`{"format":"${FORMAT}"`))
    throw refuse('is not a backup: expected a file that the "backup" command wrote, and not compressed');
  if (header && header.version > FORMAT_VERSION) {
    const writer = header.release ? `release ${header.release}` : 'the release that wrote it';
    throw refuse(
      `has format version ${header.version}, and release ${VERSION} reads up to ${FORMAT_VERSION}: restore it with ${writer} or later`,
    );
  }
  const trailer = Trailer.safeParse(tryJson(lines.pop() ?? '')).data;
  if (!trailer) throw refuse('is cut short: its last line is not the checksum. Use another copy');
  if (trailer.sha256 !== digestOf(`${lines.join('\n')}\n`))
    throw refuse('is damaged or was edited: its checksum does not match. Use another copy');

  function read<T>(schema: z.ZodType<T>, json: unknown, line: number): T {
    const result = schema.safeParse(json);
    if (result.success) return result.data;
    const faults = result.error.issues.map(({ path, message }) => [...path, ` ${message}`].join(':').trim());
    throw refuse(`is damaged in line ${line}: ${faults.join('; ')}`);
  }
  read(Header, first, 1);
  const objects = lines.slice(1).map((line, index) => read(Saved, tryJson(line), index + 2));
  const all = <T extends KubeObject>({ kind }: Resource<T>) =>
    objects.filter((each) => each.kind === kind) as KubeObject[] as T[];
  return {
    origin: read(Origin, first, 1),
    pools: all(KINDS.pools),
    reservations: all(KINDS.reservations),
    slices: all(KINDS.slices),
    addressPools: all(KINDS.addressPools),
    history: all(KINDS.history),
  };
}
