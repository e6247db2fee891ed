import { once } from 'node:events';
import { createServer } from 'node:https';
import { Gauge, type Registry } from 'prom-client';
import { CertificateKeeper, type KeeperParts } from '../certificates/keeper.ts';
import type { ListenAddress } from '../../lib/serve/listen-address.ts';
import { listen } from '../listen.ts';
import { admissionHandler } from './admission.ts';

/** Longer than the API server's 90 s: were we to close an idle connection, a request on its way would fail. */
const KEEP_ALIVE_MS = 120_000;
const CLOSE_LIMIT_MS = 3000;

export interface Webhooks {
  /** Whether there is a certificate to serve. */
  isReady(): boolean;
  /** Answers the requests in hand. */
  close(): Promise<void>;
}

export async function serveWebhooks(
  address: ListenAddress,
  registry: Registry,
  parts: Omit<KeeperParts, 'serve'>,
): Promise<Webhooks> {
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, admissionHandler(registry, parts.log));
  await listen(server, address, '--webhook-port');
  const expiry = new Gauge({
    name: 'whereabouts_webhook_certificate_expiry_timestamp_seconds',
    help: 'When the certificate that this replica serves expires.',
    registers: [registry],
  });
  // A zero would look like a certificate that expired long ago.
  expiry.remove();
  let isReady = false;
  void new CertificateKeeper({
    ...parts,
    serve({ cert, key, leaf }) {
      server.setSecureContext({ cert, key });
      expiry.set(leaf.validToDate.getTime() / 1000);
      isReady = true;
    },
  }).run();
  return {
    isReady: () => isReady,
    async close() {
      await once(server.close(), 'close', { signal: AbortSignal.timeout(CLOSE_LIMIT_MS) }).catch(
        () => undefined,
      );
    },
  };
}
