import { type Field, invalid } from '../config/field.ts';
import type { LabelRequirement } from '../config/network.ts';
import { readSelector, type Selector } from './selector.ts';

const LONGEST = 2048;

const PRESENCE = /^(!?)\s*([^\s!=(),<>]+)$/;
const EQUALITY = /^([^\s!=(),<>]+)\s*(!=|==?)\s*([^\s!=(),<>]*)$/;
const MEMBERSHIP = /^([^\s!=(),<>]+)\s+(in|notin)\s*\(([^()]+)\)$/;
/** A comma that is not inside a list of values. */
const SEPARATOR = /,(?![^(]*\))/;

/** A selector as `kubectl --selector` takes it. An empty one is refused, since it would match everything. */
export function parseSelector(path: string, text: string): Selector {
  const field = { path, value: text };
  if (text.length > LONGEST) throw invalid(field, `too long (expected at most ${LONGEST} characters)`);
  const matchExpressions = text.split(SEPARATOR).map((part) => requirementIn(field, part.trim()));
  return readSelector({ path, value: { matchExpressions } });
}

function requirementIn(field: Field, part: string): LabelRequirement {
  const [, not, name] = PRESENCE.exec(part) ?? [];
  if (name) return { key: name, operator: not ? 'DoesNotExist' : 'Exists', values: [] };
  const [, key, word, list = ''] = EQUALITY.exec(part) ?? MEMBERSHIP.exec(part) ?? [];
  if (!key)
    throw invalid(
      field,
      'not a label selector (expected one such as app=db, or app=db,tier in (a,b),!canary)',
    );
  const values = list.split(',').map((value) => value.trim());
  return { key, operator: word === '!=' || word === 'notin' ? 'NotIn' : 'In', values };
}
