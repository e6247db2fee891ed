import { formatAddress, parseAddress } from '../address/address.ts';
import type { Dns, Route } from '../cni/result.ts';
import { asAddress, asCidr, asCount, asText, type Field, Fields, required } from './field.ts';
import { knownFields, type Warn } from './keys.ts';

export function parseRoutes(owner: Fields, warn: Warn): Route[] {
  return owner.items('routes').map((route) => {
    const fields = knownFields(Fields.of(route), 'route', warn);
    return {
      dst: asCidr(required(route, 'dst', '0.0.0.0/0')),
      gw: fields.read('gw', asAddress),
      // Zero means unset for these three. For a table or a scope it is a value.
      mtu: fields.read('mtu', asCount) || undefined,
      advmss: fields.read('advmss', asCount) || undefined,
      priority: fields.read('priority', asCount) || undefined,
      table: fields.read('table', asCount),
      scope: fields.read('scope', asCount),
    };
  });
}

export function parseDns(fields: Fields): Dns {
  const list = (key: string, as = asText) => {
    const items = fields.items(key).map(as);
    return items.length > 0 ? items : undefined;
  };
  return {
    nameservers: list('nameservers', asNameserver),
    domain: fields.read('domain', asText),
    search: list('search'),
    options: list('options'),
  };
}

/** A resolver would read leading zeros as octal, so an address is passed on in its canonical form. */
function asNameserver(field: Field): string {
  const address = parseAddress(asText(field));
  return address ? formatAddress(address) : asText(field);
}
