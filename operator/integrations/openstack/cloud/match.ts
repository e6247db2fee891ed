import { some } from '../../../../lib/words.ts';
import { Refusal } from '../../common/refusal.ts';

export interface Identified {
  readonly id: string;
  readonly name: string;
}

export const listed = (things: readonly Identified[]): string =>
  some(
    things.map(({ id, name }) => (name ? `${JSON.stringify(name)} (${id})` : id)),
    8,
  ) || 'none';

/** The one candidate with that ID or name. `kind` is in the form of a reason, such as `SecurityGroup`. */
export function theOne<T extends Identified>(kind: string, wanted: string, candidates: readonly T[]): T {
  const byId = candidates.find(({ id }) => id === wanted);
  const [first, ...others] = byId ? [byId] : candidates.filter(({ name }) => name === wanted);
  const noun = kind.replace(/\B[A-Z]/g, ' $&').toLowerCase();
  const quoted = JSON.stringify(wanted);
  if (!first)
    throw new Refusal(
      `${kind}NotFound`,
      `No ${noun} has the name or ID ${quoted}; found: ${listed(candidates)}`,
    );
  if (others.length === 0) return first;
  const found = listed([first, ...others]);
  throw new Refusal(`${kind}Ambiguous`, `More than one ${noun} is called ${quoted}: ${found}; give an ID`);
}
