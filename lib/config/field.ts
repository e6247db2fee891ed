import { type Address, parseAddress } from '../address/address.ts';
import { type Cidr, parseCidr } from '../address/cidr.ts';
import { CniError, Code, quote } from '../cni/error.ts';
import { isObject } from '../unknown.ts';
import { parseDurationMs } from './duration.ts';

/** A JSON value that knows where it stands, so that an error can say so. */
export interface Field {
  /** Such as `ipRanges[1].exclude[0]`. Empty for the object that paths start from. */
  readonly path: string;
  readonly value: unknown;
  /** The flat file, when the value comes from there. */
  readonly file?: string;
}

/** The field and its value, for a message. */
export const describe = ({ path, value, file }: Field): string =>
  `${path || 'ipam'} ${quote(value)}${file === undefined ? '' : ` in ${file}`}`;

export const invalid = (field: Field, reason: string): CniError =>
  new CniError(Code.invalidConfig, `invalid ${describe(field)}: ${reason}`);

const isUnset = (value: unknown): boolean =>
  value === undefined || value === null || (typeof value === 'string' && value.trim() === '');

export const child = (parent: Field, key: string, value: unknown): Field => ({
  path: parent.path === '' ? key : `${parent.path}.${key}`,
  value,
  file: parent.file,
});

/** The members of a JSON object, found in any letter case. Unset ones (`null`, `""`) are absent. */
export class Fields {
  readonly #members: ReadonlyMap<string, Field>;

  constructor(members: Iterable<readonly [string, Field]> = []) {
    this.#members = new Map(members);
  }

  static of(field: Field | undefined): Fields {
    if (!field) return new Fields();
    if (!isObject(field.value)) throw invalid(field, 'not an object (expected {...})');
    return new Fields(
      Object.entries(field.value)
        .filter(([, value]) => !isUnset(value))
        .map(([key, value]) => [key.toLowerCase(), child(field, key, value)]),
    );
  }

  get(key: string): Field | undefined {
    return this.#members.get(key.toLowerCase());
  }

  /** Members by their lower-case key. */
  entries(): [string, Field][] {
    return [...this.#members];
  }

  read<T>(key: string, as: (field: Field) => T): T | undefined {
    const field = this.get(key);
    return field && as(field);
  }

  /** The list under `key`, without its unset items. */
  items(key: string): Field[] {
    return (this.read(key, asList) ?? []).filter((item) => !isUnset(item.value));
  }

  /** These members, with `defaults` in place of those that are absent, `0` or `[]`. */
  over(defaults: Fields): Fields {
    const isEmpty = (value: unknown) => value === 0 || (Array.isArray(value) && value.length === 0);
    const winners = this.entries().filter(([key, { value }]) => !isEmpty(value) || !defaults.get(key));
    return new Fields([...defaults.entries(), ...winners]);
  }
}

/** The members of an object; none for any other value. For what must be read from an unusable config. */
export const tryFields = (field: Field | undefined): Fields =>
  Fields.of(isObject(field?.value) ? field : undefined);

export const tryText = (field: Field | undefined): string | undefined =>
  typeof field?.value === 'string' ? field.value.trim() : undefined;

/** The member `key` of the object `parent`, which must have it. */
export function required(parent: Field, key: string, example: string): Field {
  const field = Fields.of(parent).get(key);
  if (!field) throw invalid(parent, `it has no ${key} (add one, such as "${key}": "${example}")`);
  return field;
}

export function asList(field: Field): Field[] {
  if (!Array.isArray(field.value)) throw invalid(field, 'not a list (expected [...])');
  return field.value.map((value: unknown, index) => ({ ...field, path: `${field.path}[${index}]`, value }));
}

export function asText(field: Field): string {
  if (typeof field.value !== 'string') throw invalid(field, 'not a string (expected text in double quotes)');
  return field.value.trim();
}

export function asBoolean(field: Field): boolean {
  if (typeof field.value !== 'boolean') {
    throw invalid(field, 'not a boolean (expected true or false, without quotes)');
  }
  return field.value;
}

export function asInteger(field: Field): number {
  if (typeof field.value !== 'number' || !Number.isSafeInteger(field.value)) {
    throw invalid(field, 'not a whole number (expected digits, without quotes)');
  }
  return field.value;
}

export function asCount(field: Field): number {
  const count = asInteger(field);
  if (count < 0) throw invalid(field, 'it is negative (expected 0 or more)');
  return count;
}

export function asDurationMs(field: Field): number {
  const durationMs =
    field.value === 0 ? 0 : typeof field.value === 'string' ? parseDurationMs(field.value) : undefined;
  if (durationMs === undefined)
    throw invalid(field, 'not a duration (expected one such as "30s", "5m" or "1h30m")');
  return durationMs;
}

export function asAddress(field: Field, expected = 'one such as 10.0.0.1 or fd00::1'): Address {
  const address = parseAddress(asText(field));
  if (!address) throw invalid(field, `not an IP address (expected ${expected})`);
  return address;
}

export function asCidr(field: Field): Cidr {
  const cidr = parseCidr(asText(field));
  if (!cidr) throw invalid(field, 'not an address with a prefix length (expected one such as 10.0.0.0/24)');
  return cidr;
}
