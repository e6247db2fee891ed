import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { User } from '@kubernetes/client-node';
import { isObject, messageOf, tryJson } from '../unknown.ts';
import { ApiError } from './api-error.ts';
import { type Access, type Credentials, DEFAULT_NAMESPACE } from './credentials.ts';
import { recogniseKubeconfig } from './installed-kubeconfig.ts';
import { checkedProxyUrl } from './networking.ts';

type Section = Record<string, unknown>;

/** Credentials that only the library understands. */
const LIBRARY_KEYS = ['exec', 'auth-provider', 'username', 'as'];
/** kubectl reads YAML 1.1. */
const YAML_TRUE = /^(true|yes|y|on)$/i;

/** Reads a kubeconfig's current context. Errors never quote the file, which holds secrets. */
export async function readKubeconfig(path: string): Promise<Credentials> {
  return credentialsIn(await parseKubeconfig(path), dirname(path));
}

/** Relative paths start from `folder`. */
export async function credentialsIn(config: Section, folder: string): Promise<Credentials> {
  const contextName = text(config, 'current-context');
  if (!contextName) throw new Error('it has no current-context');
  const context = named(config, 'context', contextName);
  const cluster = named(config, 'cluster', text(context, 'cluster') ?? '');
  const userName = text(context, 'user');
  const user = userName ? named(config, 'user', userName) : {};

  const readBeside = (file: string): string => readFileSync(resolve(folder, file), 'utf8');
  const pem = (section: Section, key: string): string | undefined => {
    const [data, file] = [text(section, `${key}-data`), text(section, key)];
    return data ? Buffer.from(data, 'base64').toString() : file && readBeside(file);
  };
  const proxyUrl = text(cluster, 'proxy-url');
  const base = {
    server: serverOf(cluster),
    proxyUrl: proxyUrl && checkedProxyUrl(proxyUrl, 'its proxy-url'),
    tls: {
      ca: pem(cluster, 'certificate-authority'),
      cert: pem(user, 'client-certificate'),
      key: pem(user, 'client-key'),
      servername: text(cluster, 'tls-server-name'),
      rejectUnauthorized: !YAML_TRUE.test(String(field(cluster, 'insecure-skip-tls-verify'))),
    },
  };
  const tokenFile = text(user, 'tokenFile');
  const identify = LIBRARY_KEYS.some((key) => field(user, key))
    ? (await import('./library-credentials.ts')).libraryIdentity(libraryUser(user))
    : undefined;
  async function access(): Promise<Access> {
    const token = tokenFile ? readToken(() => readBeside(tokenFile)) : text(user, 'token');
    const { headers, cert = base.tls.cert, key = base.tls.key } = (await identify?.()) ?? {};
    return {
      ...base,
      tls: { ...base.tls, cert, key },
      headers: { ...headers, ...(token && { authorization: `Bearer ${token}` }) },
    };
  }
  return { namespace: text(context, 'namespace') ?? DEFAULT_NAMESPACE, access };
}

const libraryUser = (user: Section): User => ({
  name: 'user',
  exec: field(user, 'exec'),
  authProvider: field(user, 'auth-provider'),
  username: text(user, 'username'),
  password: text(user, 'password'),
  impersonateUser: text(user, 'as'),
});

function readToken(read: () => string): string {
  try {
    return read().trim();
  } catch (error) {
    throw new ApiError('refused', `cannot read the kubeconfig's tokenFile: ${messageOf(error)}`);
  }
}

export async function parseKubeconfig(path: string): Promise<Section> {
  const source = readFileSync(path, 'utf8')
    .replace(/^\uFEFF/, '')
    .replace(/\r\n?/g, '\n');
  let config = recogniseKubeconfig(source) ?? tryJson(source);
  if (config === undefined) {
    // Every scalar stays text: a token or namespace made of digits is not a number.
    // As for kubectl, the first document counts, and of two equal keys the last.
    const [document] = (await import('yaml')).parseAllDocuments(source, {
      schema: 'failsafe',
      customTags: ['null'],
      merge: true,
      uniqueKeys: false,
    });
    const [error] = document?.errors ?? [];
    if (error)
      throw new Error(`it is not valid YAML (${error.code} at line ${error.linePos?.[0].line ?? 1})`);
    try {
      config = document?.toJS();
    } catch {
      throw new Error('it is not valid YAML (a value that begins with * needs quotes)');
    }
  }
  if (!isObject(config)) throw new Error('it is empty, or not a YAML mapping in UTF-8');
  return config;
}

function serverOf(cluster: Section): string {
  const server = text(cluster, 'server') ?? '';
  // Upstream's installer puts brackets around IPv4 addresses and names too.
  const url = (server.includes('://') ? server : `https://${server}`).replace(/\[([^:\]]+)\]/, '$1');
  if (!/^https?:/i.test(url) || !URL.canParse(url))
    throw new Error(`its server "${server}" is not an HTTP(S) URL`);
  return url;
}

function field(section: Section, key: string): unknown {
  const wanted = key.toLowerCase();
  return section[key] ?? Object.entries(section).find(([name]) => name.toLowerCase() === wanted)?.[1];
}

function text(section: Section, key: string): string | undefined {
  const value = field(section, key);
  return (typeof value === 'string' && value.trim()) || undefined;
}

function named(config: Section, kind: string, name: string): Section {
  const list = field(config, `${kind}s`);
  const item = (Array.isArray(list) ? list.filter(isObject) : []).find((each) => text(each, 'name') === name);
  if (!item) throw new Error(`it has no ${kind} named "${name}"`);
  const section = field(item, kind);
  return isObject(section) ? section : {};
}
