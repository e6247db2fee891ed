import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { Client, type Access, type Json } from './client.ts';
import { eventually } from './eventually.ts';
import { scratchDir } from './paths.ts';

export const uniqueName = (prefix: string) => `${prefix}-${randomBytes(4).toString('hex')}`;

type KubeconfigParts = { namespace?: string; user?: Json };

/** Writes a kubeconfig and gives its path. `user` replaces the token. */
export function writeKubeconfig(
  { server, ca, token }: Access,
  { namespace, user = { token } }: KubeconfigParts = {},
) {
  const path = join(scratchDir(), 'kubeconfig');
  const authority = { 'certificate-authority-data': Buffer.from(ca).toString('base64') };
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'test', cluster: { server, ...authority } }],
    users: [{ name: 'test', user }],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test', namespace } }],
    'current-context': 'test',
  };
  writeFileSync(path, stringify(config, { lineWidth: 0 }), { mode: 0o600 });
  return path;
}

/** The administrator's view of a whole cluster. */
export class Cluster extends Client {
  /** Creates a namespace, by default under a name of its own. */
  async createNamespace(name = uniqueName('test')) {
    await this.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
    return new Namespace(this.access, name);
  }
}

type PodParts = {
  node?: string;
  metadata?: Json;
  annotations?: Json;
  labels?: Json;
  status?: Json;
};
type Rule = { apiGroups: string[]; resources: string[]; verbs: string[]; resourceNames?: string[] };

/** The administrator's view of one namespace. */
export class Namespace extends Client {
  declare readonly name: string;
  #kubeconfig: string | undefined;

  get cluster() {
    return new Cluster(this.access);
  }

  /** The path of an administrator's kubeconfig whose context is this namespace. */
  get kubeconfig() {
    return (this.#kubeconfig ??= writeKubeconfig(this.access, { namespace: this.name }));
  }

  /** The pod stays Pending unless `status` says otherwise. */
  async createPod(name: string, { node, metadata, annotations, labels, status }: PodParts = {}) {
    const pod = await this.create('pods', {
      metadata: { name, annotations, labels, ...metadata },
      spec: { nodeName: node, containers: [{ name: 'main', image: 'none' }] },
    });
    return status ? this.setPodStatus(name, status) : pod;
  }

  setPodStatus(name: string, status: Json) {
    return this.patch('pods', `${name}/status`, { status });
  }

  /** A new token, unlike any before it, for an existing service account. */
  async createToken(account: string): Promise<string> {
    const path = `/api/v1/namespaces/${this.name}/serviceaccounts/${account}/token`;
    const { status, body } = await this.request('POST', path, { spec: { expirationSeconds: 86_400 } });
    if (status !== 201) throw new Error(`no token for service account ${account}: ${body.message}`);
    return body.status.token;
  }

  /** A service account that may do just `rules` in this namespace and `clusterRules` everywhere. */
  async createServiceAccount({
    name = uniqueName('account'),
    rules = [] as Rule[],
    clusterRules = [] as Rule[],
  } = {}) {
    await this.create('serviceaccounts', { metadata: { name } });
    await this.#grant(name, 'Role', rules);
    await this.#grant(name, 'ClusterRole', clusterRules);
    const token = await this.createToken(name);
    const kubeconfig = writeKubeconfig({ ...this.access, token }, { namespace: this.name });
    return { name, token, kubeconfig };
  }

  async #grant(account: string, kind: string, rules: Rule[]) {
    if (rules.length === 0) return;
    const name = `${this.name}-${account}`;
    await this.create(kind, { metadata: { name }, rules });
    await this.create(`${kind}Binding`, {
      metadata: { name },
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind, name },
      subjects: [{ kind: 'ServiceAccount', name: account, namespace: this.name }],
    });
    // The authorizer reads from a cache, which lags.
    const [{ apiGroups, resources, verbs, resourceNames }] = rules;
    const [resource, subresource] = resources[0].split('/');
    const spec = {
      user: `system:serviceaccount:${this.name}:${account}`,
      resourceAttributes: {
        namespace: kind === 'Role' ? this.name : undefined,
        group: apiGroups[0],
        resource,
        subresource,
        verb: verbs[0],
        name: resourceNames?.[0],
      },
    };
    await eventually(async () => (await this.create('subjectaccessreviews', { spec })).status.allowed);
  }
}
