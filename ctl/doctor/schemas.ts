export interface Schema {
  type?: string;
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  items?: Schema;
  'x-kubernetes-preserve-unknown-fields'?: boolean;
}

/** What we write. `*` stands for any key of a map. An `optional` string may be pruned without harm. */
export type Shape = 'string' | 'optional' | readonly [Shape] | { readonly [key: string]: Shape };

const ALWAYS_SENT = ['apiVersion', 'kind', 'metadata'];

const isList = (shape: Shape): shape is readonly [Shape] => Array.isArray(shape);

/** Each way in which the API server would refuse or prune an object of this shape. */
export function misfits(schema: Schema, shape: Shape, path = ''): string[] {
  const type = typeof shape === 'string' ? 'string' : isList(shape) ? 'array' : 'object';
  if (schema.type && schema.type !== type) return [`makes ${path} of type ${schema.type}`];
  if (typeof shape === 'string') return [];
  if (isList(shape)) return misfits(schema.items ?? {}, shape[0], `${path}[]`);
  const pathOf = (key: string) => (path ? `${path}.${key}` : key);
  const { required = [], properties, additionalProperties: others } = schema;
  const unsent = required.filter((key) => !(key in shape) && !(path === '' && ALWAYS_SENT.includes(key)));
  return [
    ...unsent.map((key) => `requires ${pathOf(key)}`),
    ...Object.entries(shape).flatMap(([key, member]) => {
      const own = properties?.[key] ?? others;
      if (typeof own === 'object') return misfits(own, member, pathOf(key));
      const kept = own === true || schema['x-kubernetes-preserve-unknown-fields'] === true;
      return kept || member === 'optional' ? [] : [`drops ${pathOf(key)}`];
    }),
  ];
}
