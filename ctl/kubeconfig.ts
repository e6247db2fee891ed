import { existsSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import type { Credentials } from '../lib/kube/credentials.ts';
import { credentialsIn, parseKubeconfig } from '../lib/kube/kubeconfig.ts';
import { serviceAccountCredentials } from '../lib/kube/service-account.ts';
import { isObject, messageOf } from '../lib/unknown.ts';
import { some } from '../lib/words.ts';

type Section = Record<string, unknown>;

const PATH_KEYS = ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile'];

export interface ClusterFlags {
  readonly kubeconfig?: string;
  readonly context?: string;
}

const places = (): string[] =>
  process.env.KUBECONFIG?.length
    ? process.env.KUBECONFIG.split(delimiter)
    : [join(homedir(), '.kube/config')];

/** kubectl's order: the flag, the files of `KUBECONFIG` merged, the home directory's. Undefined without any. */
export async function loadKubeconfig({ kubeconfig, context }: ClusterFlags): Promise<Section | undefined> {
  const files = await Promise.all((kubeconfig ? [kubeconfig] : places().filter(hasContent)).map(loadFile));
  if (files.length === 0) return undefined;
  // Of several entries with one name, the first counts.
  const merged = (key: string) => files.flatMap((file) => entriesOf(file, key));
  return {
    clusters: merged('clusters'),
    contexts: merged('contexts'),
    users: merged('users'),
    'current-context': context || files.map((file) => file['current-context']).find(Boolean),
  };
}

export const contextNames = (config: Section = {}): string[] =>
  entriesOf(config, 'contexts').flatMap(({ name }) => (typeof name === 'string' ? name : []));

export async function credentialsFor(flags: ClusterFlags): Promise<Credentials> {
  const config = await loadKubeconfig(flags);
  if (!config) {
    // A context or a file that was asked for and is missing must not lead to some other cluster.
    const own = !flags.context && !process.env.KUBECONFIG && serviceAccountCredentials(process.env);
    if (own) return own;
    throw new Error(`no kubeconfig at ${places().join(' or ')}: name one with --kubeconfig or KUBECONFIG`);
  }
  const credentials = await credentialsIn(config, '/').catch((error: unknown) => {
    const contexts = some(contextNames(config)) || 'none';
    const problem = `cannot use the kubeconfig: ${messageOf(error)}`;
    throw new Error(`${problem} (--context chooses among its contexts: ${contexts})`, { cause: error });
  });
  // Requests that start together would each run the exec plugin, and each open a login page.
  let pending: ReturnType<Credentials['access']> | undefined;
  return {
    namespace: credentials.namespace,
    access: () => (pending ??= credentials.access().finally(() => (pending = undefined))),
  };
}

const hasContent = (path: string): boolean =>
  existsSync(path) && !(statSync(path).isFile() && statSync(path).size === 0);

function entriesOf(section: Section, key: string): Section[] {
  const list = section[key];
  return Array.isArray(list) ? list.filter(isObject) : [];
}

/** Paths are made absolute, because each is relative to the file that names it. */
async function loadFile(path: string): Promise<Section> {
  const config = await parseKubeconfig(path).catch((error: unknown) => {
    throw new Error(`cannot use the kubeconfig ${path}: ${messageOf(error)}`, { cause: error });
  });
  const entries = [...entriesOf(config, 'clusters'), ...entriesOf(config, 'users')];
  for (const section of entries.map(({ cluster, user }) => cluster ?? user).filter(isObject)) {
    for (const key of PATH_KEYS) {
      const file = section[key];
      if (typeof file === 'string' && file) section[key] = resolve(dirname(path), file);
    }
    if (isObject(section.exec)) completeExec(section.exec, dirname(path));
  }
  return config;
}

/** What kubectl does for a credential plugin, and the library does not. */
function completeExec(exec: Section, folder: string): void {
  if (typeof exec.command === 'string' && exec.command.includes('/'))
    exec.command = resolve(folder, exec.command);
  const info = { apiVersion: exec.apiVersion, kind: 'ExecCredential', spec: { interactive: false } };
  exec.env = [...entriesOf(exec, 'env'), { name: 'KUBERNETES_EXEC_INFO', value: JSON.stringify(info) }];
}
