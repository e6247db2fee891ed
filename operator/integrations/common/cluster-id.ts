import { NAMESPACES } from '../../../lib/records/pod.ts';
import type { OperatorContext } from '../../runtime/context.ts';

/** What marks the objects that this cluster makes elsewhere: at most 36 lower-case letters, digits and dashes. */
export async function clusterIdOf({ api, flags }: OperatorContext): Promise<string> {
  const id = flags.clusterId ?? (await api.getMetadata(NAMESPACES, undefined, 'kube-system'))?.metadata.uid;
  if (!id) throw new Error('there is no namespace kube-system to take an ID from: set --cluster-id');
  return id;
}
