import { Document, visit } from 'yaml';
import { escapeLines, isSafe } from '../../lib/escape.ts';

declare global {
  interface JSON {
    rawJSON(text: string): unknown;
  }
}

/** A count of addresses is a number with all its digits, however many. */
export const asJson = (data: object): string =>
  escapeLines(
    `${JSON.stringify(data, (_key, value: unknown) => (typeof value === 'bigint' ? JSON.rawJSON(String(value)) : value), 2)}\n`,
  );

export function asYaml(data: object): string {
  // Many readers still follow YAML 1.1, which takes the address 1:2:3:4:5:6:7:8 for a number.
  const document = new Document(data, { compat: 'yaml-1.1', aliasDuplicateObjects: false });
  visit(document, {
    Scalar(_key, scalar) {
      if (typeof scalar.value === 'string' && !isSafe(scalar.value)) scalar.type = 'QUOTE_DOUBLE';
    },
  });
  return escapeLines(document.toString({ lineWidth: 0, doubleQuotedAsJSON: true }));
}
