import { formatAddress } from '../../../lib/address/address.ts';
import { CniError } from '../../../lib/cni/error.ts';
import { readDocument } from '../../../lib/config/document.ts';
import { findFlatFile, NO_FLAT_FILE } from '../../../lib/config/flat-file.ts';
import { parseNetwork } from '../../../lib/config/parse.ts';

export const RANGE = '10.20.0.0/24';

export const configOf = (ipam, top = {}) =>
  JSON.stringify({ cniVersion: '1.1.0', name: 'net', ipam: { type: 'whereabouts', ...ipam }, ...top });

export const flatFileOf = (content) =>
  findFlatFile(undefined, { installedDir: '/node', read: () => JSON.stringify(content) });

export const parseText = (text, flatFile = NO_FLAT_FILE) => parseNetwork(readDocument(text), flatFile);

export const parse = (ipam, flat?) => parseText(configOf(ipam), flat && flatFileOf(flat));

/** What each range may hand out, as `A-B` or `A`, joined by spaces. */
export const allowedOf = (network) =>
  network.ranges.map(({ subnet: { family }, allowed }) =>
    allowed
      .map(({ first, last }) =>
        [...new Set([first, last])].map((value) => formatAddress({ family, value })).join('-'),
      )
      .join(' '),
  );

/** The CniError that `action` throws. */
export function refusal(action) {
  try {
    action();
  } catch (error) {
    if (error instanceof CniError) return { code: error.code, message: error.message };
    throw error;
  }
  throw new Error('the input was accepted');
}
