import { once } from 'node:events';
import { createServer } from 'node:http';
import type { Server } from 'node:net';
import { messageOf } from '../lib/unknown.ts';
import type { BindAddress } from './flags.ts';

export interface Page {
  readonly status?: number;
  readonly type?: string;
  readonly body: string;
}

export async function listen(server: Server, { host, port }: BindAddress, flag: string): Promise<void> {
  await once(server.listen(port, host), 'listening').catch((error: unknown) => {
    throw new Error(`cannot serve on ${host ?? ''}:${port}: ${messageOf(error)}; change ${flag}`, {
      cause: error,
    });
  });
}

/** Plain HTTP, for probes and metrics. */
export function pageServer(pages: Readonly<Record<string, () => Page | Promise<Page>>>): Server {
  const routes = new Map(Object.entries(pages));
  const render = async (url = ''): Promise<Page> =>
    (await routes.get(url.replace(/\/?(\?.*)?$/, ''))?.()) ?? { status: 404, body: 'not found\n' };
  return createServer((request, response) => {
    void render(request.url)
      .catch((error: unknown): Page => ({ status: 500, body: `${messageOf(error)}\n` }))
      .then(({ status = 200, type = 'text/plain', body }) =>
        response.writeHead(status, { 'content-type': type }).end(body),
      );
  });
}
