import { once } from 'node:events';
import { createServer } from 'node:https';
import { CertificateRotator, type RotatorOptions } from '../certificates/rotator.ts';
import { listen } from '../listen.ts';
import type { Metrics } from '../runtime/metrics.ts';
import { admissionHandler } from './admission.ts';

/** Longer than the API server's 90 s: were we to close an idle connection, a request on its way would fail. */
const KEEP_ALIVE_MS = 120_000;
const CLOSE_LIMIT_MS = 3000;

export async function serveWebhooks(metrics: Metrics, options: Omit<RotatorOptions, 'serve'>) {
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, admissionHandler(metrics, options.log));
  const { webhookHost: host, webhookPort: port } = options.flags;
  await listen(server, { host, port }, '--webhook-port');
  const expiry = metrics.gauge(
    'whereabouts_webhook_certificate_expiry_timestamp_seconds',
    'When the certificate that this replica serves expires.',
  );
  // A zero would look like a certificate that expired long ago.
  expiry.remove();
  let isReady = false;
  void new CertificateRotator({
    ...options,
    serve({ cert, key, leaf }) {
      server.setSecureContext({ cert, key });
      expiry.set(leaf.validToDate.getTime() / 1000);
      isReady = true;
    },
  }).run();
  return {
    /** Whether there is a certificate to serve. */
    isReady: () => isReady,
    /** Answers the requests in hand. */
    async close() {
      await once(server.close(), 'close', { signal: AbortSignal.timeout(CLOSE_LIMIT_MS) }).catch(
        () => undefined,
      );
    },
  };
}
