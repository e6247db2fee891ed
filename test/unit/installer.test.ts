import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { hostView } from '../../install-cni/agent/host-view.ts';
import { recogniseKubeconfig, renderKubeconfig } from '../../lib/kube/installed-kubeconfig.ts';
import { hostPathOf, readSettings } from '../../install-cni/settings.ts';
import { Declined } from '../../lib/plugin/host.ts';

const settingsWith = (env) =>
  readSettings({ KUBERNETES_SERVICE_HOST: '10.96.0.1', KUBERNETES_SERVICE_PORT: '443', ...env });

describe('variables', () => {
  test('unset and empty ones take the defaults', () => {
    expect(settingsWith({ CNI_BIN_DIR: '', SLEEP: '', NODENAME: '', KUBECONFIG_MODE: '' })).toEqual({
      binDir: '/host/opt/cni/bin',
      configDir: '/host/etc/cni/net.d/whereabouts.d',
      pluginSource: '/whereabouts',
      relaySource: '/whereabouts-relay',
      server: 'https://10.96.0.1:443',
      tokenFile: '/var/run/secrets/kubernetes.io/serviceaccount/token',
      caFile: '/var/run/secrets/kubernetes.io/serviceaccount/ca.crt',
      configMode: 0o600,
      staysRunning: true,
      wantsAgent: true,
    });
  });

  test.each([
    [{ KUBERNETES_SERVICE_HOST: 'fd00:10::1' }, { server: 'https://[fd00:10::1]:443' }],
    [{ KUBERNETES_SERVICE_HOST: '[fd00:10::1]' }, { server: 'https://[fd00:10::1]:443' }],
    [{ KUBERNETES_SERVICE_HOST: 'api.example.test' }, { server: 'https://api.example.test:443' }],
    [{ KUBERNETES_SERVICE_PROTOCOL: 'http' }, { server: 'http://10.96.0.1:443' }],
    [{ SKIP_TLS_VERIFY: 'true' }, { caFile: undefined }],
    [{ SKIP_TLS_VERIFY: 'TRUE', KUBE_CA_FILE: '/ca.pem' }, { caFile: '/ca.pem' }],
    [{ KUBECONFIG_MODE: '0640' }, { configMode: 0o640 }],
    [{ SLEEP: 'no' }, { staysRunning: false }],
    [{ WHEREABOUTS_AGENT: 'False' }, { wantsAgent: false }],
    [{ WHEREABOUTS_METRICS_ADDRESS: ':9100' }, { metrics: { host: undefined, port: 9100 } }],
    [{ WHEREABOUTS_METRICS_ADDRESS: '[::1]:9100' }, { metrics: { host: '::1', port: 9100 } }],
  ])('%j gives %j', (env, expected) => {
    expect(settingsWith(env)).toMatchObject(expected);
  });

  test.each([
    ['KUBERNETES_SERVICE_HOST', '10.96.0.1:443'],
    ['KUBERNETES_SERVICE_PORT', '70000'],
    ['KUBERNETES_SERVICE_PROTOCOL', 'ftp'],
    ['KUBECONFIG_MODE', '384'],
    ['WHEREABOUTS_AGENT', 'off'],
    ['WHEREABOUTS_METRICS_ADDRESS', 'localhost'],
  ])('%s=%s is refused by name and value', (name, value) => {
    expect(() => settingsWith({ [name]: value })).toThrow(`invalid ${name} "${value}" (expected `);
  });

  test.each(['KUBERNETES_SERVICE_HOST', 'KUBERNETES_SERVICE_PORT'])('%s is required', (name) => {
    expect(() => settingsWith({ [name]: '' })).toThrow(`${name} is not set`);
  });
});

test.each([
  ['/host/etc/cni', '/etc/cni'],
  ['/hostile/etc', '/hostile/etc'],
  ['/var/host/etc', '/var/host/etc'],
  ['/host/host/etc', '/host/etc'],
])("the container's %s is the host's %s", (inside, outside) => {
  expect(hostPathOf(inside)).toBe(outside);
});

test('any token and namespace stay text in the kubeconfig', async () => {
  const nasty = fc.constantFrom('123', 'null', 'a: b\nusers: []', '"', '\\', '#', '\u0085', '\u2028');
  const text = fc.oneof(nasty, fc.string({ unit: 'binary' }));
  await fc.assert(
    fc.property(text, text, (token, namespace) => {
      const config = parse(renderKubeconfig({ server: 'https://[::1]:443', namespace }, { token }));
      expect(config.users).toEqual([{ name: 'whereabouts', user: { token } }]);
      expect(config.contexts[0].context.namespace).toBe(namespace);
    }),
    { seed: 21, numRuns: 300 },
  );
});

describe("the agent's view of the host", () => {
  const host = hostView({ configDir: '/host/etc/cni/net.d/whereabouts.d', stateDir: '/host/var/lib/cni/wb' });

  test.each(['/etc/cni/net.d/whereabouts.d', '/etc/cni/net.d/whereabouts.d/a/b', '/var/lib/cni/wb/note'])(
    'has %s',
    (path) => {
      expect(host.localPath(path)).toBe(`/host${path}`);
      expect(host.localPath(`/${path}/`)).toBe(`/host${path}`);
    },
  );

  test.each([
    '/etc/cni/net.d',
    '/etc/cni/net.d/whereabouts.dx/a',
    '/etc/cni/net.d/whereabouts.d/../a',
    '/host/etc/cni/net.d/whereabouts.d/a',
    'etc/cni/net.d/whereabouts.d/a',
    '',
  ])('declines "%s"', (path) => {
    expect(() => host.localPath(path)).toThrow(Declined);
  });
});

test('the kubeconfig is recognised without a parser only where the parser would read the same', async () => {
  const where = { server: 'https://[::1]:443', namespace: 'blue' };
  const usual = renderKubeconfig(where, { token: 'a.b-c', ca: 'PEM' });
  expect(recogniseKubeconfig(usual)).toEqual(parse(usual));
  expect(recogniseKubeconfig(usual.replace('  user:\n', '  user:\n    as: other\n'))).toBeUndefined();

  const text = fc.option(fc.oneof(fc.string(), fc.string({ unit: 'binary' })), { nil: undefined });
  const agrees = (token = '', namespace?: string, ca?: string) => {
    const source = renderKubeconfig({ ...where, namespace }, { token, ca });
    const parsed = parse(source, { schema: 'failsafe' });
    expect(recogniseKubeconfig(source) ?? parsed).toEqual(parsed);
  };
  await fc.assert(fc.property(text, text, text, agrees), { seed: 1, numRuns: 300 });
});
