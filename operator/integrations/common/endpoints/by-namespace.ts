const namespaceOf = (key: string): string => key.slice(0, key.indexOf('/'));

/** Items by `namespace/name`, of which one namespace's can be had without a look at the others. */
export class ByNamespace<Item> {
  readonly #namespaces = new Map<string, Map<string, Item>>();

  beside(key: string): ReadonlyMap<string, Item> {
    return this.#namespaces.get(namespaceOf(key)) ?? new Map();
  }

  set(key: string, item: Item | undefined): void {
    const namespace = namespaceOf(key);
    const items = this.#namespaces.get(namespace) ?? new Map<string, Item>();
    if (item === undefined) items.delete(key);
    else items.set(key, item);
    if (items.size > 0) this.#namespaces.set(namespace, items);
    else this.#namespaces.delete(namespace);
  }
}
