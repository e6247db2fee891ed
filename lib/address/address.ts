// Only ip-num's functions. Its classes build a table of ranges as they load, which every call would pay for.
import { dottedDecimalNotationToBinaryString } from 'ip-num/dist/src/BinaryUtils.js';
import { collapseIPv6Number, expandIPv6Number } from 'ip-num/dist/src/IPv6Utils.js';
import { Validator } from 'ip-num/dist/src/Validator.js';

export type Family = 4 | 6;

export interface Address {
  readonly family: Family;
  readonly value: bigint;
}

export const widthOf = (family: Family): number => (family === 4 ? 32 : 128);

export const sameAddress = (a: Address, b: Address): boolean => a.family === b.family && a.value === b.value;

/** Reads any spelling of an address. Leading zeros are decimal, and an IPv4-mapped address is IPv4. */
export function parseAddress(written: string): Address | undefined {
  // ip-num refuses leading zeros in a dotted part, and accepts a zone.
  const text = written
    .trim()
    .replace(/(?<=^|:)\d+(\.\d+){3}$/, (dotted) => dotted.split('.').map(Number).join('.'));
  if (Validator.IPV4_PATTERN.test(text))
    return { family: 4, value: BigInt(`0b${dottedDecimalNotationToBinaryString(text)}`) };
  // The IPv6 pattern is slow to compile, so text without a colon never reaches it.
  if (!text.includes(':') || text.includes('%') || !Validator.IPV6_PATTERN.test(text)) return undefined;
  const value = BigInt(`0x${expandIPv6Number(text).replaceAll(':', '')}`);
  return value >> 32n === 0xffffn ? { family: 4, value: value & 0xffffffffn } : { family: 6, value };
}

/** The eight four-digit groups of an IPv6 value. */
export function fullGroups(value: bigint): string[] {
  return value.toString(16).padStart(32, '0').match(/.{4}/g) ?? [];
}

/** Canonical text (RFC 5952 for IPv6). */
export function formatAddress({ family, value }: Address): string {
  if (family === 4) return [24n, 16n, 8n, 0n].map((shift) => (value >> shift) & 255n).join('.');
  return collapseIPv6Number(fullGroups(value).join(':'));
}
