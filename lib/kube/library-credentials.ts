import type { RequestOptions } from 'node:https';
import { KubeConfig } from '@kubernetes/client-node';
import { messageOf } from '../unknown.ts';
import { ApiError } from './api-error.ts';
import { type Credentials, DEFAULT_NAMESPACE } from './credentials.ts';

/** Every kind of credential that kubectl knows. The library is slow to load, so the plugin imports this on demand. */
export function libraryCredentials(config: KubeConfig): Credentials {
  const cluster = config.getCurrentCluster();
  if (!cluster) throw new Error(`the kubeconfig has no cluster for context "${config.getCurrentContext()}"`);
  return {
    namespace: config.getContextObject(config.getCurrentContext())?.namespace || DEFAULT_NAMESPACE,
    async access() {
      const options: RequestOptions = {};
      await config.applyToHTTPSOptions(options).catch((error: unknown) => {
        throw new ApiError('refused', `cannot get credentials from the kubeconfig: ${messageOf(error)}`);
      });
      const headers = Object.fromEntries(
        Object.entries(options.headers ?? {}).map(([key, value]) => [key, String(value)]),
      );
      if (options.auth) headers.authorization = `Basic ${Buffer.from(options.auth).toString('base64')}`;
      const tls = {
        ca: pem(options.ca),
        cert: pem(options.cert),
        key: pem(options.key),
        servername: cluster.tlsServerName,
        rejectUnauthorized: !cluster.skipTLSVerify,
      };
      return { server: cluster.server, proxyUrl: cluster.proxyUrl, headers, tls };
    },
  };
}

export function credentialsFromFile(path: string): Credentials {
  const config = new KubeConfig();
  config.loadFromFile(path);
  return libraryCredentials(config);
}

const pem = (value: unknown): string | undefined =>
  typeof value === 'string' || Buffer.isBuffer(value) ? value.toString() : undefined;
