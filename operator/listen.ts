import { once } from 'node:events';
import type { Server } from 'node:net';
import type { ListenAddress } from '../lib/serve/listen-address.ts';
import { messageOf } from '../lib/unknown.ts';

export async function listen(server: Server, { host, port }: ListenAddress, flag: string): Promise<void> {
  await once(server.listen(port, host), 'listening').catch((error: unknown) => {
    throw new Error(`cannot serve on ${host ?? ''}:${port}: ${messageOf(error)}; change ${flag}`, {
      cause: error,
    });
  });
}
