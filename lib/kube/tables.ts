import { keyOf, nameOf } from '../records/names.ts';
import { isApiError, isForbidden } from './api-error.ts';
import type { Api, ListOptions } from './api.ts';
import type { KubeObject, Resource } from './resource.ts';

/** Objects by `namespace/name`. */
export interface Table<T> {
  get(key: string): T | undefined;
  values(): Iterable<T>;
}

export async function listTable<T extends KubeObject, Kept>(
  api: Api,
  resource: Resource<T>,
  trim: (object: T) => Kept,
  namespace?: string,
  options?: ListOptions,
): Promise<Map<string, Kept>> {
  const table = new Map<string, Kept>();
  for await (const { items } of api.pages(resource, namespace, options)) {
    for (const object of items) table.set(keyOf(nameOf(object)), trim(object));
  }
  return table;
}

/** Undefined for a kind that the server lacks or that we may not read. */
export async function ifReadable<T>(read: Promise<T>): Promise<T | undefined> {
  try {
    return await read;
  } catch (error) {
    if (isApiError(error, 'no-such-kind') || isForbidden(error)) return undefined;
    throw error;
  }
}
