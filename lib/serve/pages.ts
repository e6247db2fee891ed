import { createServer, type Server } from 'node:http';
import type { Registry } from 'prom-client';
import { messageOf } from '../unknown.ts';

export interface Page {
  readonly status?: number;
  readonly type?: string;
  readonly body: string;
}

export const metricsPage = async (registry: Registry): Promise<Page> => ({
  type: registry.contentType,
  body: await registry.metrics(),
});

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
