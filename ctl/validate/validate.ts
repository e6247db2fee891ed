import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { formatCidr } from '../../lib/address/cidr.ts';
import { type FlatFile, NO_FLAT_FILE, parseFlatFile } from '../../lib/config/flat-file.ts';
import { codeOf, messageOf } from '../../lib/unknown.ts';
import { Exit } from '../exit.ts';
import type { Page, Tone } from '../output/page.ts';
import { spansText } from '../output/spans.ts';
import type { Terminal } from '../output/terminal.ts';
import { counted } from '../../lib/words.ts';
import { configsIn, type Found } from './input.ts';
import { type RangeSummary, summarise } from './summary.ts';
import { reviewConfig, type Review } from './review.ts';

const TONES: Record<Review['status'], Tone> = {
  valid: 'good',
  warning: 'warning',
  invalid: 'bad',
  skipped: 'faint',
};
const READ_FAULTS: Partial<Record<string, string>> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a directory (name the files in it)',
  EACCES: 'permission denied',
};

type Result = ReturnType<typeof resultOf>;

export async function validate(
  terminal: Terminal,
  files: readonly string[],
  flatPath?: string,
): Promise<Exit> {
  const flatFile =
    flatPath === undefined ? NO_FLAT_FILE : parseFlatFile(flatPath, (await read(flatPath)).toString());
  const results: Result[] = [];
  let unread = false;
  for (const file of new Set(files)) {
    const bytes = await read(file).catch((error: unknown) => terminal.error(messageOf(error)));
    if (bytes) results.push(...resultsIn(file, bytes, flatFile));
    else unread = true;
  }
  const judged = results.filter(({ status }) => status !== 'skipped');
  const valid = !unread && judged.length > 0 && judged.every(({ status }) => status === 'valid');
  terminal.show({
    data: { valid, configs: results },
    draw: (page) => results.forEach((each) => draw(page, each)),
  });
  if (unread) return Exit.couldNotRun;
  if (judged.length === 0) terminal.error('found no Whereabouts config to validate');
  return valid ? Exit.healthy : Exit.problems;
}

async function read(file: string): Promise<Buffer> {
  try {
    return await (file === '-' ? buffer(process.stdin) : readFile(file));
  } catch (error) {
    throw new Error(`cannot read ${file}: ${READ_FAULTS[codeOf(error) ?? ''] ?? messageOf(error)}`, {
      cause: error,
    });
  }
}

function resultsIn(file: string, bytes: Buffer, flatFile: FlatFile): Result[] {
  const results = configsIn(bytes).flatMap((found) =>
    reviewConfig(found, flatFile).map((review) => resultOf(file, found, review)),
  );
  const messages = ['it has no CNI config and no NetworkAttachmentDefinition'];
  return results.length > 0 ? results : [resultOf(file, {}, { status: 'skipped', messages })];
}

function resultOf(file: string, found: Partial<Found>, { status, messages, network, pool }: Review) {
  const { definition, embeddedIn } = found;
  const ranged = network ?? pool;
  return {
    file,
    definition,
    embeddedIn,
    addressPool: 'addressPool' in found ? found.addressPool?.metadata.name : undefined,
    name: network?.name,
    networkName: ranged?.networkName,
    status,
    messages,
    rangeSelection: network?.rangeSelection,
    pools: network?.pools.length ? network.pools : undefined,
    ranges: ranged?.ranges.map((range) => summarise(ranged, range)) ?? [],
    staticAddresses: network?.staticAddresses.map(({ address }) => formatCidr(address)) ?? [],
  };
}

function draw(
  page: Page,
  {
    file,
    definition,
    embeddedIn,
    addressPool,
    name,
    status,
    messages,
    pools,
    ranges,
    staticAddresses,
  }: Result,
): void {
  const subject = [
    file === '-' ? 'stdin' : file,
    addressPool === undefined ? (embeddedIn ?? (definition || name)) : `AddressPool ${addressPool}`,
  ]
    .filter(Boolean)
    .join(': ');
  page.gap();
  page.line({ text: `${subject}: `, tone: 'strong' }, { text: status, tone: TONES[status] });
  for (const message of messages) page.paragraph(message, { text: '  ! ', tone: TONES[status] });
  for (const range of ranges) drawRange(page, range);
  if (pools) page.paragraph(pools.join(', '), '  pools: ');
  if (staticAddresses.length > 0) page.paragraph(staticAddresses.join(', '), '  static: ');
}

function drawRange(page: Page, { range, capacity, offers, gateway, pool, slices }: RangeSummary): void {
  page.line(`  ${range}: ${counted(capacity, 'address')}`);
  page.fields(
    {
      Offers: spansText(offers, page),
      Gateway: gateway,
      Pool: pool,
      Slices: slices && `/${slices.prefix} each, enough for ${counted(slices.count, 'node')}`,
    },
    '    ',
  );
}
