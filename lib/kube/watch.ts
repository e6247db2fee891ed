import type { Agent, IncomingMessage } from 'node:http';
import { createInterface } from 'node:readline';
import type { Access } from './credentials.ts';
import { agentFor, startRequest } from './https.ts';
import { isObject, tryJson } from '../unknown.ts';

/** How long after the agreed end of a watch its silence means a dead connection. */
const GRACE_MS = 5000;
const METADATA_ONLY = 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json';

export interface WatchRequest {
  /** Of the collection. */
  readonly path: string;
  readonly resourceVersion: string;
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
  readonly metadataOnly?: boolean;
  /** The server ends the watch after this long, so that a longer silence can only be a stall. */
  readonly seconds: number;
  readonly signal: AbortSignal;
}

export interface WatchEvent {
  readonly type: string;
  readonly object: object;
}

/** The server will not serve this watch, so only a new list can tell why, or what has changed. */
export class WatchRefused extends Error {}

/** The server has sent nothing for longer than it was to keep the watch open. */
export class WatchSilent extends Error {
  readonly forMs: number;

  constructor(forMs: number) {
    super(`the watch was silent for ${forMs} ms`);
    this.forMs = forMs;
  }
}

/** `ended`: watch again from the last version. `expired`: only a new list can tell what holds. Rejects on a break. */
export type Watch = (
  request: WatchRequest,
  onEvent: (event: WatchEvent) => void,
) => Promise<'ended' | 'expired'>;

export function httpsWatch(currentAccess: () => Promise<Access>): Watch {
  return async (request, onEvent) => {
    const access = await currentAccess();
    // A connection of its own: one from a pool may be as dead as that of the watch before.
    const agent = agentFor(access, 1);
    try {
      return await stream(access, agent, request, onEvent);
    } finally {
      agent.destroy();
    }
  };
}

function stream(
  access: Access,
  agent: Agent,
  request: WatchRequest,
  onEvent: (event: WatchEvent) => void,
): ReturnType<Watch> {
  const { resourceVersion, seconds, signal } = request;
  const query = new URLSearchParams({
    watch: 'true',
    // From version 0, Kubernetes 1.34 takes this as a request for a streamed list, which it refuses on an older etcd.
    allowWatchBookmarks: String(resourceVersion !== '0'),
    resourceVersion,
    timeoutSeconds: String(seconds),
  });
  if (request.labelSelector) query.set('labelSelector', request.labelSelector);
  if (request.fieldSelector) query.set('fieldSelector', request.fieldSelector);
  const headers = { accept: request.metadataOnly ? METADATA_ONLY : 'application/json' };
  const path = `${request.path}?${query.toString()}`;
  let silence: NodeJS.Timeout | undefined;
  return new Promise<'ended' | 'expired'>((resolve, reject) => {
    const limitMs = seconds * 1000 + GRACE_MS;
    silence = setTimeout(() => reject(new WatchSilent(limitMs)), limitMs);
    const read = (response: IncomingMessage): void => {
      const status = response.statusCode ?? 0;
      response.on('error', reject);
      if (status !== 200) {
        const Failure = status === 429 || status >= 500 ? Error : WatchRefused;
        if (status === 410) resolve('expired');
        else reject(new Failure(`the watch got HTTP ${status}`));
        return;
      }
      const lines = createInterface({ input: response }).on('error', reject);
      let intact = true;
      lines.once('close', () => resolve('ended'));
      lines.on('line', (line) => {
        silence?.refresh();
        const event = eventIn(line);
        intact &&= event !== undefined;
        if (event && intact) onEvent(event);
        else resolve('expired');
      });
    };
    startRequest(access, { method: 'GET', path, headers, signal }, agent)
      .on('error', reject)
      .once('response', read)
      .end();
  }).finally(() => clearTimeout(silence));
}

/** Undefined for an error, which is how 410 Gone arrives, and for anything unreadable. */
function eventIn(line: string): WatchEvent | undefined {
  const event = tryJson(line);
  if (!isObject(event) || typeof event.type !== 'string' || event.type === 'ERROR') return undefined;
  return isObject(event.object) && isObject(event.object.metadata)
    ? { type: event.type, object: event.object }
    : undefined;
}
