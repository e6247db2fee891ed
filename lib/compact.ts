// For what the operator keeps of each pod and each address.

const MOST_SHARED = 20_000;
const texts = new Map<string, string>();

/** One copy of a text that many objects repeat, such as a node's name. */
export function shared<Text extends string | undefined>(text: Text): Text {
  if (text === undefined) return text;
  if (texts.size >= MOST_SHARED) texts.clear();
  if (!texts.has(text)) texts.set(text, text);
  return texts.get(text) as Text;
}

/** `flatMap` and `filter` leave room for 17 items, which a copy does not have. */
export const fitted = <Item>(items: readonly Item[]): Item[] => items.slice();
