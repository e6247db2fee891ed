export type Family = 4 | 6;

export interface Address {
  readonly family: Family;
  readonly value: bigint;
}

export const widthOf = (family: Family): number => (family === 4 ? 32 : 128);

export const sameAddress = (a: Address, b: Address): boolean => a.family === b.family && a.value === b.value;

/** Reads any spelling of an address. Leading zeros are decimal, and an IPv4-mapped address is IPv4. */
export function parseAddress(text: string): Address | undefined {
  const trimmed = text.trim();
  const family = trimmed.includes(':') ? 6 : 4;
  const value = family === 6 ? parseV6(trimmed) : parseV4(trimmed);
  if (value === undefined) return undefined;
  return family === 6 && value >> 32n === 0xffffn
    ? { family: 4, value: value & 0xffffffffn }
    : { family, value };
}

function parseV4(text: string): bigint | undefined {
  if (!/^\d+(\.\d+){3}$/.test(text)) return undefined;
  const octets = text.split('.').map(Number);
  if (octets.some((octet) => octet > 255)) return undefined;
  return octets.reduce((value, octet) => (value << 8n) | BigInt(octet), 0n);
}

function parseV6(text: string): bigint | undefined {
  const lastColon = text.lastIndexOf(':');
  const tail = text.slice(lastColon + 1);
  if (tail.includes('.')) {
    const low = parseV4(tail);
    const high = parseGroups(`${text.slice(0, lastColon)}:0:0`);
    return low === undefined || high === undefined ? undefined : high | low;
  }
  return parseGroups(text);
}

function parseGroups(text: string): bigint | undefined {
  const [left = [], right, ...extra] = text.split('::').map((half) => (half === '' ? [] : half.split(':')));
  const missing = 8 - left.length - (right?.length ?? 0);
  if (extra.length > 0 || (right ? missing < 1 : missing !== 0)) return undefined;
  const groups = [...left, ...Array<string>(missing).fill('0'), ...(right ?? [])];
  if (!groups.every((group) => /^[0-9a-f]{1,4}$/i.test(group))) return undefined;
  return BigInt(`0x${groups.map((group) => group.padStart(4, '0')).join('')}`);
}

/** The eight four-digit groups of an IPv6 value. */
export function fullGroups(value: bigint): string[] {
  return value.toString(16).padStart(32, '0').match(/.{4}/g) ?? [];
}

/** Canonical text (RFC 5952 for IPv6). */
export function formatAddress({ family, value }: Address): string {
  if (family === 4) return [24n, 16n, 8n, 0n].map((shift) => (value >> shift) & 255n).join('.');
  const groups = fullGroups(value).map((group) => group.replace(/^0{1,3}/, ''));
  let longest = { start: 0, length: 0 };
  let run = 0;
  groups.forEach((group, index) => {
    run = group === '0' ? run + 1 : 0;
    if (run > longest.length) longest = { start: index - run + 1, length: run };
  });
  if (longest.length < 2) return groups.join(':');
  return `${groups.slice(0, longest.start).join(':')}::${groups.slice(longest.start + longest.length).join(':')}`;
}
