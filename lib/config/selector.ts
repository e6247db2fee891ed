import { isObject } from '../unknown.ts';
import { asList, asText, child, type Field, Fields, invalid, required } from './field.ts';
import type { LabelRequirement } from './network.ts';

const OPERATORS: readonly LabelRequirement['operator'][] = ['In', 'NotIn', 'Exists', 'DoesNotExist'];
const SELECTOR_KEYS = ['matchlabels', 'matchexpressions'];

export function matchesLabels(
  requirements: readonly LabelRequirement[],
  labels: Readonly<Record<string, string | undefined>>,
): boolean {
  return requirements.every(({ key, operator, values }) => {
    const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
    if (operator === 'Exists') return value !== undefined;
    if (operator === 'DoesNotExist') return value === undefined;
    return (value !== undefined && values.includes(value)) === (operator === 'In');
  });
}

/** A plain map of labels, or a Kubernetes label selector. */
export function asSelector(field: Field): LabelRequirement[] {
  const fields = Fields.of(field);
  if (!SELECTOR_KEYS.some((key) => fields.get(key))) return asLabels(field);
  // Ignoring a stray key would widen the selector to nodes that cannot reach the subnet.
  const stray = fields.entries().find(([key]) => !SELECTOR_KEYS.includes(key));
  if (stray) throw invalid(stray[1], 'it stands beside a label selector (move it into matchLabels)');
  return [
    ...(fields.read('matchLabels', asLabels) ?? []),
    ...fields.items('matchExpressions').map(asExpression),
  ];
}

/** Labels are not read through `Fields`: their case matters, and the empty text is a value. */
function asLabels(field: Field): LabelRequirement[] {
  if (!isObject(field.value)) throw invalid(field, 'not an object (expected labels, such as {"rack": "a"})');
  return Object.entries(field.value)
    .filter(([, value]) => value !== null)
    .map(([key, value]) => ({ key: key.trim(), operator: 'In', values: [asText(child(field, key, value))] }));
}

function asExpression(field: Field): LabelRequirement {
  const key = asText(required(field, 'key', 'rack'));
  const written = required(field, 'operator', 'In');
  const operator = OPERATORS.find((known) => known.toLowerCase() === asText(written).toLowerCase());
  if (!operator) throw invalid(written, `not an operator (expected one of ${OPERATORS.join(', ')})`);
  const values = (Fields.of(field).read('values', asList) ?? []).map(asText);
  const takesValues = operator === 'In' || operator === 'NotIn';
  if (takesValues && values.length === 0) throw invalid(field, `${operator} needs values (add at least one)`);
  if (!takesValues && values.length > 0) throw invalid(field, `${operator} takes no values (remove them)`);
  return { key, operator, values };
}
