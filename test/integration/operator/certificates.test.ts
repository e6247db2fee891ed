import 'reflect-metadata';
import { KeyObject, X509Certificate } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as x509 from '@peculiar/x509';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  type ControlPlane,
  eventually,
  type Json,
  type Namespace,
  type Operator,
  scratchDir,
  startControlPlane,
  startOperator,
} from '../../harness/index.ts';
import {
  configureWebhooks,
  hostOf,
  isRefused,
  SECRET,
  servedCertificate,
  tryPool,
} from './webhook-configuration.ts';

const DAY_MS = 86_400_000;
const EXPIRY = 'whereabouts_webhook_certificate_expiry_timestamp_seconds';
const RSA = {
  name: 'RSASSA-PKCS1-v1_5',
  hash: 'SHA-256',
  modulusLength: 2048,
  publicExponent: Uint8Array.of(1, 0, 1),
};
let plane: ControlPlane;

beforeAll(async () => void (plane = await startControlPlane()));
afterAll(() => plane.stop());

/** A Secret's files as the fork makes them: RSA keys in PKCS #1. */
async function forkFiles(ns: Namespace, authorityDays: number, servingDays: number) {
  const [authorityKeys, keys] = await Promise.all(
    [0, 1].map(() => crypto.subtle.generateKey(RSA, true, ['sign'])),
  );
  const issue = async (subject: string, { publicKey }: Json, days: number, extension: x509.Extension) => {
    const validity = {
      notBefore: new Date(Date.now() - DAY_MS),
      notAfter: new Date(Date.now() + days * DAY_MS),
    };
    const signing = {
      issuer: 'O=whereabouts, CN=whereabouts-ca',
      signingKey: authorityKeys.privateKey,
      signingAlgorithm: RSA,
    };
    const parts = { subject, publicKey, extensions: [extension], ...validity, ...signing };
    return (await x509.X509CertificateGenerator.create(parts)).toString('pem');
  };
  const pem = ({ privateKey }: Json) =>
    KeyObject.from(privateKey).export({ type: 'pkcs1', format: 'pem' }) as string;
  const names = new x509.SubjectAlternativeNameExtension([{ type: 'dns', value: hostOf(ns) }]);
  return {
    'ca.crt': await issue(
      'O=whereabouts, CN=whereabouts-ca',
      authorityKeys,
      authorityDays,
      new x509.BasicConstraintsExtension(true),
    ),
    'ca.key': pem(authorityKeys),
    'tls.crt': await issue('CN=webhook', keys, servingDays, names),
    'tls.key': pem(keys),
  };
}

/** Replicas whose account has the chart's rights to the Secret and the configuration, and the configuration. */
async function replicas(ns: Namespace, count: number, { secret = true, flags = {} } = {}) {
  const secrets = { apiGroups: [''], resources: ['secrets'] };
  const { kubeconfig } = await ns.createServiceAccount({
    rules: secret
      ? [
          { ...secrets, verbs: ['create'] },
          { ...secrets, verbs: ['get', 'update'], resourceNames: [SECRET] },
        ]
      : [],
    clusterRules: [
      {
        apiGroups: ['admissionregistration.k8s.io'],
        resources: ['validatingwebhookconfigurations'],
        verbs: ['get', 'update'],
        resourceNames: [ns.name],
      },
    ],
  });
  const all = { 'reconcile-interval': '500ms', 'webhook-config-name': ns.name, ...flags };
  const start = () => startOperator(ns, all, { kubeconfig, waitFor: secret ? '/readyz' : '/healthz' });
  const operators = await Promise.all(Array.from({ length: count }, start));
  await configureWebhooks(ns, operators, ns.name);
  return operators;
}

const decoded = (base64 = '') => Buffer.from(base64, 'base64').toString();
const stored = async (ns: Namespace, key: string) => decoded((await ns.get('secrets', SECRET)).data[key]);
const bundles = async (ns: Namespace) =>
  (await ns.get('validatingwebhookconfigurations', ns.name)).webhooks.map(({ clientConfig }: Json) =>
    decoded(clientConfig.caBundle).trim(),
  );

/** Waits until all serve the Secret's certificate, and only its authority is trusted. */
const settled = (ns: Namespace, operators: Operator[]) =>
  eventually(async () => {
    const certificate = new X509Certificate(await stored(ns, 'tls.crt'));
    for (const operator of operators)
      expect((await servedCertificate(operator)).serialNumber).toBe(certificate.serialNumber);
    expect(new Set(await bundles(ns))).toEqual(new Set([(await stored(ns, 'ca.crt')).trim()]));
    expect(await isRefused(ns)).toBe(true);
    return certificate;
  });

/** Sends writes through the webhooks for as long as `work` lasts, and expects every one to pass. */
async function withoutFailure<T>(ns: Namespace, work: () => Promise<T>) {
  let done = false;
  const outcome = work().finally(() => (done = true));
  const answers = new Set();
  for (; !done; await sleep(50)) {
    const { status, body } = await tryPool(ns, '10.0.0.0/24');
    answers.add(body.message ?? status);
  }
  expect([...answers]).toEqual([201]);
  return outcome;
}

const daysLeft = ({ validToDate }: X509Certificate) =>
  Math.round((validToDate.getTime() - Date.now()) / DAY_MS);

describe.concurrent('certificates', () => {
  test('two replicas share one Secret, and replace it when it is deleted without failing a request', async () => {
    const ns = await plane.cluster.createNamespace();
    const operators = await replicas(ns, 2);
    const first = await settled(ns, operators);
    expect(daysLeft(first)).toBe(365);
    await withoutFailure(ns, async () => {
      await ns.delete('secrets', SECRET);
      await settled(ns, operators);
    });
    expect(first.verify(new X509Certificate(await stored(ns, 'ca.crt')).publicKey)).toBe(false);
    for (const operator of operators) {
      expect(await operator.metric('whereabouts_webhook_requests_total')).toBeGreaterThan(0);
      expect(await operator.metric(EXPIRY)).toBe(
        (await servedCertificate(operator)).validToDate.getTime() / 1000,
      );
      await operator.stop();
    }
  });

  test("the fork's Secret is used as it is, and renewed 90 days before either certificate expires", async () => {
    const ns = await plane.cluster.createNamespace();
    const files = await forkFiles(ns, 3000, 91);
    await ns.create('secrets', { metadata: { name: SECRET }, stringData: files });
    const [operator] = await replicas(ns, 1);
    expect(daysLeft(await settled(ns, [operator]))).toBe(91);

    // Each of these stands for the time that has passed.
    const age = async (authorityDays: number, servingDays: number) => {
      const aged = await forkFiles(ns, authorityDays, servingDays);
      await ns.patch('secrets', SECRET, { stringData: aged });
      await eventually(async () => (await stored(ns, 'tls.crt')) !== aged['tls.crt']);
      return (await stored(ns, 'ca.crt')) === aged['ca.crt'] ? 'authority kept' : 'authority replaced';
    };
    await withoutFailure(ns, async () => {
      expect(await age(89, 300)).toBe('authority replaced');
      expect(await age(3000, 89)).toBe('authority kept');
      expect(daysLeft(await settled(ns, [operator]))).toBe(365);
    });
    await operator.stop();
  });

  test("an empty Secret is filled, a wiped caBundle is restored, and another issuer's Secret is left alone", async () => {
    const ns = await plane.cluster.createNamespace();
    await ns.create('secrets', { metadata: { name: SECRET } });
    const [operator] = await replicas(ns, 1);
    await settled(ns, [operator]);
    await ns.patch('validatingwebhookconfigurations', ns.name, [
      { op: 'remove', path: '/webhooks/0/clientConfig/caBundle' },
    ]);
    await settled(ns, [operator]);
    await ns.patch('secrets', SECRET, { stringData: { ...(await forkFiles(ns, 30, 30)), 'ca.key': '' } });
    await eventually(async () => daysLeft(await servedCertificate(operator)) === 30 && isRefused(ns));
    expect(await stored(ns, 'ca.key')).toBe('');
    await operator.stop();
  });

  test('a replica that may not use the Secret is not ready, says why, and serves files once they appear', async () => {
    const ns = await plane.cluster.createNamespace();
    const dir = scratchDir();
    const [operator] = await replicas(ns, 1, { secret: false, flags: { 'webhook-cert-dir': dir } });
    await eventually(() => operator.logs.some(({ msg }) => /cannot get Secret.*RBAC.*tls\.crt/.test(msg)));
    expect([await operator.probe('/healthz'), await operator.probe('/readyz')]).toEqual([200, 503]);
    expect(await operator.metric(EXPIRY)).toBeUndefined();
    for (const [name, text] of Object.entries(await forkFiles(ns, 30, 30)))
      writeFileSync(join(dir, name), text);
    await eventually(() => isRefused(ns));
    expect(await operator.probe('/readyz')).toBe(200);
    await operator.stop();
  });
});
