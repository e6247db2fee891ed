// What the stand-in stores, and how it checks and shows an object.
import type { Json } from '../harness/client.ts';
import { MODELS, type Tables } from './models.ts';

const LONGEST = { name: 100, slug: 100, description: 200 };
const REFERENCES = { vrf: 'ipam/vrfs', tenant: 'tenancy/tenants' };

export class Database {
  readonly tables: Tables = Object.fromEntries(Object.keys(MODELS).map((path) => [path, new Map()]));
  #writes = 0;

  #customFields(path: string): string[] {
    const fields = [...this.tables['extras/custom-fields'].values()];
    return fields.filter((each) => each.object_types.includes(MODELS[path].type)).map(({ name }) => name);
  }

  select(path: string, query: URLSearchParams) {
    const filters = { ...MODELS[path].filters };
    for (const name of this.#customFields(path))
      filters[`cf_${name}`] = ({ custom_fields }, value) => custom_fields[name]?.includes(value);
    const used = Object.entries(filters).filter(([name]) => query.has(name));
    return [...this.tables[path].values()].filter((object) =>
      used.every(([name, matches]) => query.getAll(name).some((value) => matches(object, value))),
    );
  }

  /** The object as it would be stored. */
  merge(path: string, changes: Json, old = MODELS[path].defaults) {
    const trimmed = Object.entries(changes).map(([key, value]) => [
      key,
      typeof value === 'string' ? value.trim() : value,
    ]);
    const custom_fields = { ...old?.custom_fields, ...changes.custom_fields };
    return { ...old, ...Object.fromEntries(trimmed), custom_fields };
  }

  /** Messages by field, or an empty object. */
  errorsOf(path: string, object: Json) {
    const { unique = [], check } = MODELS[path];
    const errors: Json = {};
    for (const field of unique)
      if (this.tables[path].values().some((each) => each.id !== object.id && each[field] === object[field]))
        errors[field] = [`An object with this ${field} already exists.`];
    for (const [field, most] of Object.entries(LONGEST))
      if ([...(object[field] ?? '')].length > most)
        errors[field] = [`Ensure this field has no more than ${most} characters.`];
    for (const [field, table] of Object.entries(REFERENCES))
      if (object[field] && !this.tables[table].has(object[field]))
        errors[field] = [`Related object not found using the provided numeric ID: ${object[field]}`];
    if (object.tags?.some((id: number) => !this.tables['extras/tags'].has(id)))
      errors.tags = ['Related object not found'];
    const known = this.#customFields(path);
    for (const name of Object.keys(object.custom_fields).filter((each) => !known.includes(each)))
      (errors.custom_fields ??= {})[name] = `Custom field '${name}' does not exist for this object type.`;
    return Object.keys(errors).length > 0 ? errors : (check?.(object, this.tables) ?? {});
  }

  save(path: string, object: Json) {
    const micros = String(++this.#writes % 1000).padStart(3, '0');
    const last_updated = new Date().toISOString().replace('Z', `${micros}Z`);
    const stored = { id: this.#writes, ...object, last_updated };
    this.tables[path].set(stored.id, stored);
    return stored;
  }

  show(path: string, object: Json, fields?: string[]) {
    const nested = (table: string, id: number) => {
      const { name, slug } = this.tables[table].get(id);
      return { id, name, slug };
    };
    const shown = { ...object };
    for (const [field, table] of Object.entries(REFERENCES))
      if (object[field]) shown[field] = nested(table, object[field]);
    for (const field of ['status', 'type']) if (object[field]) shown[field] = { value: object[field] };
    shown.tags = object.tags?.map((id: number) => nested('extras/tags', id));
    shown.custom_fields = Object.fromEntries(
      this.#customFields(path).map((name) => [name, object.custom_fields[name] ?? null]),
    );
    return fields ? Object.fromEntries(fields.map((field) => [field, shown[field]])) : shown;
  }
}
