// The kubeconfig that the installer writes for the plugin.

/** A JSON string is a YAML one, once the characters that YAML forbids or folds are escaped too. */
const quoted = (text: string): string =>
  JSON.stringify(text).replace(/[^ -~]/gu, (character) => {
    const hex = (character.codePointAt(0) ?? 0).toString(16);
    return `\\U${hex.padStart(8, '0')}`;
  });

export function renderKubeconfig(
  { server, namespace }: { readonly server: string; readonly namespace?: string },
  { token, ca }: { readonly token: string; readonly ca?: string },
): string {
  return [
    '# Written by the Whereabouts installer, which replaces it when the token or the CA changes.',
    'apiVersion: v1',
    'kind: Config',
    'clusters:',
    '- name: local',
    '  cluster:',
    `    server: ${quoted(server)}`,
    ca === undefined
      ? '    insecure-skip-tls-verify: true'
      : `    certificate-authority-data: ${quoted(Buffer.from(ca).toString('base64'))}`,
    'users:',
    '- name: whereabouts',
    '  user:',
    `    token: ${quoted(token)}`,
    'contexts:',
    '- name: whereabouts-context',
    '  context:',
    '    cluster: local',
    '    user: whereabouts',
    ...(namespace === undefined ? [] : [`    namespace: ${quoted(namespace)}`]),
    'current-context: whereabouts-context',
    '',
  ].join('\n');
}

/** The content of a file that is exactly as the installer writes it. Loading a YAML parser is a tenth of a direct call. */
export function recogniseKubeconfig(source: string): object | undefined {
  const [server, authority, token, namespace] = [
    'server',
    'certificate-authority-data',
    'token',
    'namespace',
  ].map((key) => new RegExp(`^    ${key}: "(.*)"$`, 'm').exec(source)?.[1]);
  if (server === undefined || token === undefined) return undefined;
  const ca = authority && Buffer.from(authority, 'base64').toString();
  if (renderKubeconfig({ server, namespace }, { token, ca }) !== source) return undefined;
  const trust =
    ca === undefined ? { 'insecure-skip-tls-verify': 'true' } : { 'certificate-authority-data': authority };
  return {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'local', cluster: { server, ...trust } }],
    users: [{ name: 'whereabouts', user: { token } }],
    contexts: [
      { name: 'whereabouts-context', context: { cluster: 'local', user: 'whereabouts', namespace } },
    ],
    'current-context': 'whereabouts-context',
  };
}
