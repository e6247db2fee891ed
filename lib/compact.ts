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

const gettersByClass = new Map<object, PropertyDescriptorMap>();

/**
 * For a constructor. It makes the class's getters the instance's own, so that a spread or a comparison sees them as it
 * would fields. Unlike fields, they take no room in the instance.
 */
export function exposeGetters(instance: object): void {
  const prototype = Object.getPrototypeOf(instance) as object;
  let getters = gettersByClass.get(prototype);
  if (!getters) {
    const all = Object.entries(Object.getOwnPropertyDescriptors(prototype));
    getters = Object.fromEntries(
      all.flatMap(([name, each]) => ('get' in each ? [[name, { ...each, enumerable: true }]] : [])),
    );
    gettersByClass.set(prototype, getters);
  }
  Object.defineProperties(instance, getters);
}

/** `Map.groupBy` for keys that mostly have one item, which then needs no array. An item must not be one itself. */
export class Groups<Item extends object> {
  readonly #groups = new Map<string, Item | Item[]>();

  constructor(items: Iterable<Item>, keyOf: (item: Item) => string) {
    for (const item of items) {
      const key = keyOf(item);
      const group = this.#groups.get(key);
      if (Array.isArray(group)) group.push(item);
      else this.#groups.set(key, group ? [group, item] : item);
    }
  }

  has(key: string): boolean {
    return this.#groups.has(key);
  }

  get(key: string): readonly Item[] | undefined {
    const group = this.#groups.get(key);
    return group && asList(group);
  }

  entries(): IteratorObject<[string, readonly Item[]]> {
    return this.#groups.entries().map(([key, group]) => [key, asList(group)]);
  }
}

const asList = <Item>(group: Item | Item[]): Item[] => (Array.isArray(group) ? group : [group]);
