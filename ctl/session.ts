import { Api, type ListOptions } from '../lib/kube/api.ts';
import { httpsTransport } from '../lib/kube/https.ts';
import type { KubeObject, Resource } from '../lib/kube/resource.ts';
import { systemClock, type Transport } from '../lib/kube/transport.ts';
import { type ClusterFlags, credentialsFor } from './kubeconfig.ts';
import type { Terminal } from './output/terminal.ts';
import { proxyFor } from './proxy-variables.ts';

/** Somebody is waiting, so an unreachable server is reported soon. Work that makes progress may take its time. */
const ATTEMPTS = 4;
const LIMIT_MS = 24 * 3_600_000;

export interface SessionFlags extends ClusterFlags {
  readonly namespace?: string;
}

/** One command's connection to a cluster. */
export interface Session {
  readonly api: Api;
  readonly transport: Transport;
  readonly terminal: Terminal;
  /** Where the records are. */
  readonly namespace: string;
}

export async function connect(flags: SessionFlags, terminal: Terminal): Promise<Session> {
  const credentials = await credentialsFor(flags);
  const transport = httpsTransport(async () => {
    const access = await credentials.access();
    return { ...access, proxyUrl: access.proxyUrl ?? proxyFor(access.server, process.env) };
  });
  const api = new Api(transport, systemClock, { attempts: ATTEMPTS, deadlineMs: Date.now() + LIMIT_MS });
  return { api, transport, terminal, namespace: flags.namespace || credentials.namespace };
}

/** Lists a page at a time, and holds on only to what `keep` makes of each object. */
export async function collect<T extends KubeObject, Kept>(
  api: Api,
  resource: Resource<T>,
  namespace: string | undefined,
  keep: (object: T) => Kept | undefined,
  options?: ListOptions,
): Promise<Kept[]> {
  const kept: Kept[] = [];
  for await (const { items } of api.pages(resource, namespace, options)) {
    kept.push(...items.map(keep).filter((each) => each !== undefined));
  }
  return kept;
}
