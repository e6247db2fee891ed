import { child, Fields, invalid, type Field } from '../config/field.ts';
import type { LabelRequirement } from '../config/network.ts';
import { asSelector, matchesLabels } from '../config/selector.ts';
import { isLegalName } from '../records/names.ts';

export type Labels = Readonly<Record<string, string | undefined>>;

/** All must hold. Empty matches everything. */
export type Selector = readonly LabelRequirement[];

const LABEL_NAME = /^[a-z0-9]([-_.a-z0-9]{0,61}[a-z0-9])?$/i;

function isLabelKey(key: string): boolean {
  const slash = key.indexOf('/');
  return LABEL_NAME.test(key.slice(slash + 1)) && (slash < 0 || isLegalName(key.slice(0, slash)));
}

/** A Kubernetes label selector. A key or value that no label can have is refused, since it is a typo. */
export function readSelector(field: Field | undefined): Selector {
  if (!field || Fields.of(field).entries().length === 0) return [];
  const selector = asSelector(field);
  for (const { key, values } of selector) {
    if (!isLabelKey(key))
      throw invalid(child(field, 'key', key), 'not a label key (expected one such as example.com/rack)');
    const value = values.find((each) => each !== '' && !LABEL_NAME.test(each));
    if (value !== undefined)
      throw invalid(
        child(field, key, value),
        'not a label value (expected letters, digits, "-", "_" and ".")',
      );
  }
  return selector;
}

/** As `kubectl --selector` takes it. */
export function formatRequirement({ key, operator, values }: LabelRequirement): string {
  if (operator === 'Exists') return key;
  if (operator === 'DoesNotExist') return `!${key}`;
  if (values.length === 1) return `${key}${operator === 'In' ? '=' : '!='}${values.join()}`;
  return `${key} ${operator.toLowerCase()} (${values.join()})`;
}

/** The first requirement that the labels do not meet, in words. Undefined when they match. */
export function mismatch(selector: Selector, labels: Labels = {}): string | undefined {
  const unmet = selector.find((each) => !matchesLabels([each], labels));
  if (!unmet) return undefined;
  const has = Object.hasOwn(labels, unmet.key) ? `${unmet.key}=${labels[unmet.key] ?? ''}` : 'no such label';
  return `needs ${formatRequirement(unmet)}, has ${has}`;
}
