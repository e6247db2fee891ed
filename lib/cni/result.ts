import { type Address, type Family, formatAddress } from '../address/address.ts';
import { type Cidr, formatCidr } from '../address/cidr.ts';
import { CniError, Code } from './error.ts';
import { isBefore, LATEST_VERSION } from './versions.ts';

export interface Route {
  readonly dst: Cidr;
  readonly gw?: Address;
  readonly mtu?: number;
  readonly advmss?: number;
  readonly priority?: number;
  readonly table?: number;
  readonly scope?: number;
}

export interface Dns {
  readonly nameservers?: readonly string[];
  readonly domain?: string;
  readonly search?: readonly string[];
  readonly options?: readonly string[];
}

/** An address as it appears in a result. */
export interface ResultAddress {
  readonly address: Cidr;
  readonly gateway?: Address;
}

export interface Result {
  readonly addresses: readonly ResultAddress[];
  readonly routes: readonly Route[];
  readonly dns: Dns;
}

/** Why no result of this version can carry addresses of these families, if that is so. */
export function whyResultCannotFit(cniVersion: string, families: readonly Family[]): string | undefined {
  if (families.length === 0) {
    return 'the ipam block gives no address (add a range, such as "range": "10.0.0.0/24", or ipRanges or addresses)';
  }
  const repeated = families.find((family, index) => families.indexOf(family) < index);
  if (repeated === undefined || !isBefore(cniVersion, '0.3.0')) return undefined;
  return `cniVersion "${cniVersion}" can return only one IPv${repeated} address, and this network gives more (set cniVersion to 0.3.0 or later)`;
}

/** To be called before any write: an address that the result dropped would be allocated and never used. */
export function checkResultFits(cniVersion: string, families: readonly Family[]): void {
  const reason = whyResultCannotFit(cniVersion, families);
  if (reason) throw new CniError(Code.invalidConfig, reason);
}

/** What ADD prints, in the shape of the caller's version. */
export function formatResult(cniVersion: string, result: Result): string {
  checkResultFits(
    cniVersion,
    result.addresses.map(({ address }) => address.family),
  );
  const body = isBefore(cniVersion, '0.3.0')
    ? { ip4: familyBlock(4, result), ip6: familyBlock(6, result) }
    : addressList(cniVersion, result);
  const hasDns = JSON.stringify(result.dns) !== '{}';
  return toDocument({
    cniVersion,
    ...body,
    dns: hasDns || isBefore(cniVersion, '1.0.0') ? result.dns : undefined,
  });
}

export const formatError = (cniVersion: string | undefined, { code, message }: CniError): string =>
  toDocument({ cniVersion: cniVersion ?? LATEST_VERSION, code, msg: message });

function familyBlock(family: Family, { addresses, routes }: Result) {
  const found = addresses.find(({ address }) => address.family === family);
  const own = routes.filter(({ dst }) => dst.family === family);
  return (
    found && {
      ip: formatCidr(found.address),
      gateway: optional(found.gateway),
      routes: unlessEmpty(own.map(({ dst, gw }) => ({ dst: formatCidr(dst), gw: optional(gw) }))),
    }
  );
}

function addressList(cniVersion: string, { addresses, routes }: Result) {
  return {
    ips: addresses.map(({ address, gateway }) => ({
      version: isBefore(cniVersion, '1.0.0') ? String(address.family) : undefined,
      address: formatCidr(address),
      gateway: optional(gateway),
    })),
    routes: unlessEmpty(
      routes.map((route) => ({ ...route, dst: formatCidr(route.dst), gw: optional(route.gw) })),
    ),
  };
}

const optional = (address: Address | undefined) => address && formatAddress(address);
const unlessEmpty = <T>(items: T[]) => (items.length > 0 ? items : undefined);
const toDocument = (value: object) => `${JSON.stringify(value)}\n`;
