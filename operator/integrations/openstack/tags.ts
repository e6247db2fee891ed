// How we recognise our own things in OpenStack, where names are neither unique nor reserved.
import { digestOf } from '../../../lib/records/names.ts';

const POOL = 'whereabouts-pool=';
const PAIR = 'whereabouts-pair=';
const LONGEST_PART = 100;

interface Tagged {
  readonly tags: readonly string[];
}

/** Text that fits into a tag or a name, and has none of the characters that divide a path or a filter. */
export const partOf = (text: string): string =>
  text.length <= LONGEST_PART && /^[-\w.]+$/.test(text) ? text : digestOf(text);

export const clusterTag = (clusterId: string): string => `whereabouts-cluster=${clusterId}`;

/** The tags of one pool's ports and address pairs. */
export class PoolTags {
  /** On each of its ports. */
  readonly ofPort: readonly string[];
  /** The description of a port that still lacks them, since Neutron takes no tags in a create. */
  readonly unfinished: string;
  readonly #pairPrefix: string;

  constructor(clusterId: string, pool: string) {
    this.ofPort = [clusterTag(clusterId), POOL + partOf(pool)];
    this.unfinished = unfinishedPrefix(clusterId) + partOf(pool);
    this.#pairPrefix = `${pairPrefix(clusterId)}${partOf(pool)}:`;
  }

  areOn({ tags }: Tagged): boolean {
    return this.ofPort.every((tag) => tags.includes(tag));
  }

  /** A pair has no tags. So before we add one, we put this tag on a port, and the pair is ours while it is there. */
  markOf(portId: string, pairKey: string): string {
    return `${this.#pairPrefix}${portId}:${digestOf(pairKey)}`;
  }

  /** The port that the pair of one of our marks is on. */
  portIdIn(mark: string): string {
    return mark.slice(this.#pairPrefix.length).replace(/:.*/, '');
  }

  marksOn({ tags }: Tagged): string[] {
    return tags.filter((tag) => tag.startsWith(this.#pairPrefix));
  }
}

const pairPrefix = (clusterId: string): string => `${PAIR}${clusterId}:`;

const unfinishedPrefix = (clusterId: string): string => `Being made by ${clusterTag(clusterId)} for `;

/** The pools of this cluster that have left a trace on the port, each as `partOf` its name. */
export function poolsOn(
  { tags, description }: Tagged & { description: string },
  clusterId: string,
): string[] {
  const after = (prefix: string, texts: readonly string[]) =>
    texts.filter((text) => text.startsWith(prefix)).map((text) => text.slice(prefix.length));
  return [
    ...(tags.includes(clusterTag(clusterId)) ? after(POOL, tags) : []),
    ...after(pairPrefix(clusterId), tags).map((rest) => rest.replace(/:.*/, '')),
    ...after(unfinishedPrefix(clusterId), [description]),
  ];
}

/** `key` is the Service's `namespace/name`. Neither part, nor a cluster's ID, can have an underscore. */
export const balancerName = (clusterId: string, key: string): string =>
  `whereabouts_${clusterId}_${key.replace('/', '_')}`;

/** The key for which `balancerName` gives that name, if there is one. */
export function serviceOfBalancer(clusterId: string, name: string): string | undefined {
  const [, id, namespace, service] = /^whereabouts_([^_]+)_([-a-z0-9]+)_([-a-z0-9]+)$/.exec(name) ?? [];
  return id === clusterId ? `${namespace}/${service}` : undefined;
}
