import type { Api } from '../../lib/kube/api.ts';
import type { KubeObject, Metadata, Resource } from '../../lib/kube/resource.ts';

/** Adds or removes one. True if it tried to write: that, or the change that it lost to, brings another look. */
export async function setFinalizer(
  api: Api,
  resource: Resource<KubeObject>,
  metadata: Metadata,
  finalizer: string,
  wanted: boolean,
): Promise<boolean> {
  const { finalizers: old = [], deletionTimestamp } = metadata;
  if (old.includes(finalizer) === wanted || (wanted && deletionTimestamp)) return false;
  const finalizers = wanted ? [...old, finalizer] : old.filter((each) => each !== finalizer);
  await api.patch(resource, metadata, { metadata: { finalizers } });
  return true;
}
