import type { V1Condition, V1ObjectMeta } from '@kubernetes/client-node';

/** A type of the client library as JSON carries it: a time is text. */
type Json<T> = T extends Date ? string : { [Key in keyof T]: Json<T[Key]> };

export interface Metadata extends Json<V1ObjectMeta> {
  name: string;
}

export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata: Metadata;
}

/** One of Kubernetes' own kinds, from the client library's type for it. */
export type BuiltIn<T> = KubeObject & Json<Omit<T, 'metadata'>>;

export interface Condition extends Json<V1Condition> {
  status: 'True' | 'False' | 'Unknown';
}

/** A kind of object on the API server. `T` is the shape that the server's schema guarantees. */
export interface Resource<T extends KubeObject> {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  /** Never set: it only carries the type. */
  readonly shape?: T;
}

/** The URL path of a collection, or of one object. Without a namespace it is cluster-wide. */
export function pathOf(resource: Resource<KubeObject>, namespace?: string, name?: string): string {
  const root = resource.apiVersion.includes('/') ? '/apis' : '/api';
  const scope = namespace === undefined ? '' : `/namespaces/${encodeURIComponent(namespace)}`;
  const object = name === undefined ? '' : `/${encodeURIComponent(name)}`;
  return `${root}/${resource.apiVersion}${scope}/${resource.plural}${object}`;
}
