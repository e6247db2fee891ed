import { type Address, formatAddress, parseAddress, widthOf } from './address.ts';
import type { Span } from './spans.ts';

/** An address with a prefix length. Host bits are kept until `masked` drops them. */
export interface Cidr extends Address {
  readonly prefix: number;
}

export function parseCidr(text: string): Cidr | undefined {
  const [host = '', length = '', ...extra] = text.split('/');
  const address = parseAddress(host);
  if (!address || extra.length > 0 || !/^\d+$/.test(length.trim())) return undefined;
  const mapped = address.family === 4 && host.includes(':');
  const prefix = Number(length) - (mapped ? 96 : 0);
  return prefix >= 0 && prefix <= widthOf(address.family) ? { ...address, prefix } : undefined;
}

export const formatCidr = (cidr: Cidr): string => `${formatAddress(cidr)}/${cidr.prefix}`;

/** Every address of the block, the first and last included. */
export function spanOf(cidr: Cidr): Span {
  const hostMask = (1n << BigInt(widthOf(cidr.family) - cidr.prefix)) - 1n;
  return { first: cidr.value & ~hostMask, last: cidr.value | hostMask };
}

/** The block without its first and last address, which only blocks of one or two addresses keep. */
export function usableSpan(cidr: Cidr): Span {
  const { first, last } = spanOf(cidr);
  return last - first < 2n ? { first, last } : { first: first + 1n, last: last - 1n };
}

export const masked = (cidr: Cidr): Cidr => ({
  family: cidr.family,
  value: spanOf(cidr).first,
  prefix: cidr.prefix,
});

export function contains(cidr: Cidr, address: Address): boolean {
  const { first, last } = spanOf(cidr);
  return cidr.family === address.family && first <= address.value && address.value <= last;
}

/** 169.254.0.0/16 or fe80::/10, which every link can reach. */
export const isLinkLocal = ({ family, value }: Address): boolean =>
  family === 4 ? value >> 16n === 0xa9fen : value >> 118n === 0x3fan;

export const overlaps = (a: Cidr, b: Cidr): boolean => contains(a, b) || contains(b, a);

export const sameSubnet = (a: Cidr, b: Cidr): boolean => a.prefix === b.prefix && contains(a, b);
