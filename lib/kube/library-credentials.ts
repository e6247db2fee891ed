/** Every kind of credential that kubectl knows. The library is slow to load, so the plugin imports this on demand. */
import type { RequestOptions } from 'node:https';
import { KubeConfig, type User } from '@kubernetes/client-node';
import { messageOf } from '../unknown.ts';
import { ApiError } from './api-error.ts';

/** The headers and client certificate of one user, for a caller that has read the rest of the kubeconfig itself. */
export function libraryIdentity(user: User): () => ReturnType<typeof authenticate> {
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    { name: 'unused', server: 'https://unused.invalid', skipTLSVerify: false },
    user,
  );
  return () => authenticate(config);
}

async function authenticate(config: KubeConfig) {
  const options: RequestOptions = {};
  await config.applyToHTTPSOptions(options).catch((error: unknown) => {
    // The JSON parser would quote the plugin's output, which may be a token.
    const reason =
      error instanceof SyntaxError ? 'its credential plugin did not print JSON' : messageOf(error);
    throw new ApiError('refused', `cannot get credentials from the kubeconfig: ${reason}`);
  });
  const headers = Object.fromEntries(
    Object.entries(options.headers ?? {}).map(([key, value]) => [key.toLowerCase(), String(value)]),
  );
  if (options.auth) headers.authorization = `Basic ${Buffer.from(options.auth).toString('base64')}`;
  return { headers, cert: pem(options.cert), key: pem(options.key) };
}

const pem = (value: unknown): string | undefined =>
  typeof value === 'string' || Buffer.isBuffer(value) ? value.toString() : undefined;
