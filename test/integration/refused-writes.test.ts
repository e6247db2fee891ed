// When the API server will not change or delete a reservation, the address stays reserved and the error says why.
import { once } from 'node:events';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { createAuthority } from '../harness/certificates.ts';
import {
  type ControlPlane,
  CRDS,
  eventually,
  type Json,
  type Namespace,
  readManifests,
  RESERVATIONS,
  startControlPlane,
} from '../harness/index.ts';
import { ctlFor } from './ctl/ctl.ts';
import { directNetwork, failure, NOTHING, SILENT_SUCCESS } from './direct-network.ts';

const GROUP = 'whereabouts.cni.cncf.io';
const [range, NAME, FINALIZER] = ['10.0.0.0/24', '10.0.0.1', 'example.test/backup'];
const NEW_SANDBOX = { containerId: 'second' };
const FORK_VERBS = ['get', 'create', 'delete'];

let own: ControlPlane;
beforeAll(async () => void (own = await startControlPlane()));
afterAll(() => own.stop());

/** A network in which pod "a" has the first address. */
async function withOnePod() {
  const net = await directNetwork({ range }, { cluster: own.cluster });
  await net.add('a');
  const reservation = () => net.ns.get(RESERVATIONS, NAME);
  const setFinalizers = (finalizers: Json) => net.ns.patch(RESERVATIONS, NAME, { metadata: { finalizers } });
  /** An ADD for the pod's next sandbox, by an account that may do just `verbs` to reservations. */
  async function takeOverWith(verbs: string[]) {
    const { kubeconfig } = await net.ns.createServiceAccount({
      rules: [
        { apiGroups: [GROUP], resources: [RESERVATIONS], verbs },
        { apiGroups: [GROUP], resources: ['ippools'], verbs: ['*'] },
        { apiGroups: [''], resources: ['pods'], verbs: ['get'] },
      ],
    });
    return net.call('ADD', 'a', { ...NEW_SANDBOX, config: net.configWith({ kubernetes: { kubeconfig } }) });
  }
  return { ...net, reservation, setFinalizers, takeOverWith };
}

/** Has an admission policy refuse these operations on the namespace's reservations. */
async function freeze(ns: Namespace, operations: string[], reason: string) {
  const metadata = { name: ns.name };
  await ns.create('ValidatingAdmissionPolicy', {
    metadata,
    spec: {
      matchConstraints: {
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': ns.name } },
        resourceRules: [{ apiGroups: [GROUP], apiVersions: ['*'], resources: [RESERVATIONS], operations }],
      },
      validations: [{ expression: 'false', message: 'frozen', reason }],
    },
  });
  const spec = { policyName: ns.name, validationActions: ['Deny'] };
  await ns.create('ValidatingAdmissionPolicyBinding', { metadata, spec });
  const path = `/apis/${GROUP}/v1alpha1/namespaces/${ns.name}/${RESERVATIONS}?dryRun=All`;
  const object = await ns.get(RESERVATIONS, NAME);
  delete object.metadata.resourceVersion;
  await eventually(async () =>
    expect((await ns.request('POST', path, object)).body.message).toContain('frozen'),
  );
}

/** Has a webhook of this name deny every update of the namespace's reservations. */
async function denyUpdates(ns: Namespace, name: string) {
  const { ca, issue } = await createAuthority();
  const server = createServer(await issue('CN=webhook', ['127.0.0.1']), async (incoming, outgoing) => {
    const { request, ...review }: Json = await json(incoming);
    const response = { uid: request.uid, allowed: false, status: { message: 'immutable' } };
    outgoing.setHeader('content-type', 'application/json').end(JSON.stringify({ ...review, response }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const webhook = {
    name,
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: { url: `https://127.0.0.1:${(server.address() as Json).port}`, caBundle: btoa(ca) },
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': ns.name } },
    rules: [{ apiGroups: [GROUP], apiVersions: ['*'], resources: [RESERVATIONS], operations: ['UPDATE'] }],
  };
  await ns.create('ValidatingWebhookConfiguration', { metadata: { name: ns.name }, webhooks: [webhook] });
  await eventually(() => expect(ns.patch(RESERVATIONS, NAME, {})).rejects.toThrow('immutable'));
}

describe('a reservation that a finalizer holds', () => {
  test('fails the DEL and keeps its entry until it is gone', async () => {
    const net = await withOnePod();
    const before = await net.stored();
    await net.setFinalizers([FINALIZER]);
    expect(await net.call('DEL', 'a')).toMatchObject(failure(11, FINALIZER));
    expect(await net.call('DEL', 'a')).toMatchObject(failure(11, FINALIZER));
    expect(await net.stored()).toEqual(before);
    expect(await net.add('b')).toEqual(['10.0.0.2/24']);
    await net.setFinalizers(null);
    expect(await net.call('DEL', 'a')).toMatchObject(SILENT_SUCCESS);
    expect(await net.add('c')).toEqual(['10.0.0.1/24']);
  });

  test('is not reported as released by the command line', async () => {
    const net = await withOnePod();
    await net.setFinalizers([FINALIZER]);
    const { exitCode, stdout, stderr } = await ctlFor(net.ns).text('release', NAME, '--force');
    expect(stderr).toContain(FINALIZER);
    expect(stdout).not.toContain('Released');
    expect(exitCode).not.toBe(0);
  });

  test('is not relied on by a new sandbox while it is being deleted', async () => {
    const net = await withOnePod();
    await net.setFinalizers([FINALIZER]);
    await net.ns.delete(RESERVATIONS, NAME);
    expect(await net.call('ADD', 'a', NEW_SANDBOX)).toMatchObject(failure(11, FINALIZER));
    await net.setFinalizers(null);
    expect(await net.add('a', NEW_SANDBOX)).toEqual(['10.0.0.1/24']);
    expect((await net.reservation()).spec.containerid).toBe('second');
  });
});

describe('a reservation whose update is refused', () => {
  test('is replaced for a role that lacks only update', async () => {
    const net = await withOnePod();
    expect(await net.takeOverWith(FORK_VERBS)).toMatchObject({ exitCode: 0 });
    expect((await net.reservation()).spec.containerid).toBe('second');
  });

  test("is replaced under the fork's webhook", async () => {
    const net = await withOnePod();
    await denyUpdates(net.ns, `voverlappingrangeipreservation.${GROUP}`);
    expect(await net.takeOverWith(['*'])).toMatchObject({ exitCode: 0 });
    expect((await net.reservation()).spec.containerid).toBe('second');
  });

  test.each([
    ['another webhook denies it', ['*'], 'immutable', (net) => denyUpdates(net.ns, 'guard.example.test')],
    ['the role may not create either', ['get', 'delete'], 'cannot create resource', () => {}],
    ['a policy refuses the create', FORK_VERBS, 'frozen', (net) => freeze(net.ns, ['CREATE'], 'Invalid')],
    ['a policy answers 403', ['*'], 'frozen', (net) => freeze(net.ns, ['CREATE', 'UPDATE'], 'Forbidden')],
    ['a policy answers 422', ['*'], 'frozen', (net) => freeze(net.ns, ['CREATE', 'UPDATE'], 'Invalid')],
    ['it has a finalizer', FORK_VERBS, 'cannot update resource', (net) => net.setFinalizers([FINALIZER])],
  ])('stays as it is when %s', async (_, verbs, words, prepare) => {
    const net = await withOnePod();
    await prepare(net);
    const before = await net.reservation();
    const result = await net.takeOverWith(verbs);
    expect(await net.reservation()).toEqual(before);
    expect(result).toMatchObject(failure(11, words));
    expect(result.json.msg).not.toContain('CustomResourceDefinition');
  });
});

// Last, because it spoils the cluster.
test("a reservation CRD with the pool's schema is blamed", async () => {
  const net = await directNetwork({ range }, { cluster: own.cluster });
  const [pools] = readManifests(join(CRDS, 'ippools.yaml'));
  const schema = { op: 'replace', path: '/spec/versions/0/schema', value: pools.spec.versions[0].schema };
  await own.cluster.patch('CustomResourceDefinition', `${RESERVATIONS}.${GROUP}`, [schema]);
  const probe = {
    apiVersion: `${GROUP}/v1alpha1`,
    kind: 'OverlappingRangeIPReservation',
    metadata: { name: 'probe' },
    spec: {},
  };
  const path = `/apis/${GROUP}/v1alpha1/namespaces/${net.ns.name}/${RESERVATIONS}?dryRun=All`;
  await eventually(async () => (await net.ns.request('POST', path, probe)).status === 422);

  expect(await net.call('ADD', 'a')).toMatchObject(
    failure(11, `the CustomResourceDefinition ${RESERVATIONS}.${GROUP} has the wrong schema`),
  );
  expect(await net.stored()).toEqual({ ...NOTHING, pools: { '10.0.0.0-24': [] } });
});
