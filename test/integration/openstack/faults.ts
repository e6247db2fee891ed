// These cases have a cluster to themselves, and take turns on it.
import { expect, test } from 'vitest';
import { type Json, RESERVATIONS } from '../../harness/index.ts';
import { type CloudRequest, isWrite } from '../../openstack/proxy.ts';
import { createNetwork, type Network, SYNCED } from './network.ts';
import { createService } from './service.ts';
import { type Site, soon } from './site.ts';

const INTERVAL = '4s';
const IN_TURN = { concurrent: false };

const kindOf = ({ method, path }: Pick<CloudRequest, 'method' | 'path'>) =>
  `${method} ${path.replace(/^.*?(?=ports|loadbalancers|pools|listeners|healthmonitors)|\/[-\da-f]{36}|(?<=tags)\/.*|\?.*/g, '')}`;

export function faultCases(site: () => Site) {
  let net: Network;
  let node: Json;
  const secrets: string[] = [];
  const portIds = async () => (await net.ports()).map(({ id }) => id);

  test('without credentials the operator runs, and warns on each pool and Service', IN_TURN, async () => {
    await site().startOperator(INTERVAL);
    net = await createNetwork(site());
    node = await net.addNode();
    await net.createPool();
    const service = await createService(net);
    await net.expectCondition(SYNCED, { status: 'False', reason: 'NoCredentials' });
    await service.expectCondition({ status: 'False', reason: 'NoCredentials' });
    await soon(async () => {
      const events = await site().cluster.list('events', { fieldSelector: 'reason=NoCredentials' });
      expect(events.map(({ involvedObject }) => involvedObject.kind).sort()).toEqual([
        'AddressPool',
        'Service',
      ]);
    });
    expect(await site().doctor()).toContainEqual(
      expect.objectContaining({ level: 'error', message: expect.stringContaining('no Secret') }),
    );
    await service.delete();
    await service.expectGone();

    const { cloud, project, setCredentials } = site();
    secrets.push('a-wrong-password', cloud.auth.password);
    await setCredentials({ ...cloud, auth: { ...cloud.auth, password: secrets[0] } });
    await net.expectCondition(SYNCED, { reason: 'InvalidCredentials' });
    await setCredentials({ ...cloud, cacert: undefined });
    await net.expectCondition(SYNCED, {
      reason: 'SyncFailed',
      message: expect.stringContaining('certificate'),
    });

    const path = `users/${project.userId}/application_credentials`;
    const { id, secret } = (
      await project.keystone('POST', path, { application_credential: { name: 'operator' } })
    ).application_credential;
    secrets.push(secret);
    const auth = {
      auth_url: cloud.auth.auth_url,
      application_credential_id: id,
      application_credential_secret: secret,
    };
    await setCredentials({ ...cloud, auth, auth_type: 'v3applicationcredential' });
    await net.expectCondition(SYNCED, { status: 'True' });
    expect(await site().doctor()).toMatchObject([{ level: 'ok' }]);
  });

  test(
    'in an outage pods get addresses and ready ones stay ready, and afterwards it converges with a new token',
    IN_TURN,
    async () => {
      const { proxy } = site();
      const [staying, going] = [await net.startPod('staying', node), await net.startPod('going', node)];
      for (const pod of [staying, going]) await pod.expectGate();

      // The worst that a server can say.
      proxy.hook = ({ token, body }) => ({ kind: 'status', status: 503, body: { token, body } });
      const during = await net.startPod('during', node);
      await net.expectCondition(SYNCED, {
        reason: 'SyncFailed',
        message: expect.stringContaining('"token":"***"'),
      });
      await site().operator.kill();
      await site().startOperator(INTERVAL);
      await going.stop();
      await net.expectCondition(SYNCED, {
        reason: 'SyncFailed',
        message: expect.stringContaining('Keystone'),
      });
      await during.expectGate({ status: 'False', reason: 'Waiting' });
      expect(await staying.gate()).toMatchObject({ status: 'True' });

      // The first token that Neutron sees counts as revoked.
      let revoked: string | undefined;
      proxy.hook = ({ token }) =>
        token && token === (revoked ??= token) ? { kind: 'status', status: 401 } : undefined;
      await during.expectGate();
      await net.expectPorts([staying.address, during.address]);
      expect(await node.pairs()).toEqual([staying.address, during.address].sort());
      for (const pod of [staying, during]) await pod.stop();
      await net.expectPorts([]);
    },
  );

  test(
    'with the reply to each write lost, and the operator killed at each, nothing is left or made twice',
    IN_TURN,
    async () => {
      const { proxy, apiProxy } = site();
      const done: string[] = [];
      let restarting = Promise.resolve();
      const kill = () => {
        const { operator } = site();
        if (!operator.daemon.running) return undefined;
        const killed = operator.kill();
        restarting = killed.then(() => site().startOperator(INTERVAL));
        return killed;
      };
      proxy.hook = (request) => {
        if (!isWrite(request)) return undefined;
        done.push(kindOf(request));
        return { kind: 'lost', meanwhile: () => restarting.then(kill) };
      };
      apiProxy.hook = async ({ method, resource, url }) => {
        const isStep = resource === 'services' || resource.endsWith('reservations');
        if (method === 'GET' || !isStep || url.endsWith('/status')) return;
        done.push(`${method} ${resource}`);
        await restarting.then(kill);
      };

      const pod = await net.startPod('web', node);
      const service = await createService(net);
      await service.ready();
      await pod.expectGate();
      expect(await service.layout()).toEqual([`TCP/80 from [] checked by TCP to [${pod.address}:8080]`]);
      await net.expectPorts([pod.address, (await service.balancers())[0].vip_address]);
      expect(await portIds(), "the node's, the pod's, the VIP's and the amphora's").toHaveLength(4);
      expect([await node.pairs(), await service.records()]).toEqual([[pod.address], [expect.any(String)]]);

      await service.delete();
      await pod.stop();
      await service.expectGone();
      await soon(async () => expect(await portIds()).toEqual([node.port.id]));
      expect([await service.balancers(), await service.records(), await node.pairs()]).toEqual([[], [], []]);
      proxy.hook = apiProxy.hook = undefined;
      await restarting;
      // A create may be sent again while the first is still under way, so these are not counted.
      const made = ['ports', 'loadbalancers', 'pools', 'healthmonitors', 'listeners', RESERVATIONS];
      const steps = [
        ...made.map((kind) => `POST ${kind}`),
        ...['ports', 'ports/tags', 'pools/members'].map((kind) => `PUT ${kind}`),
        ...['ports', 'loadbalancers', RESERVATIONS].map((kind) => `DELETE ${kind}`),
      ];
      expect(done).toEqual(expect.arrayContaining(steps));
      expect(site().operators.length).toBeGreaterThan(14);
    },
  );

  test('a pair that arrives after its pod and its port have gone is refused', IN_TURN, async () => {
    const { proxy } = site();
    const [held, released, answered] = Array.from({ length: 3 }, () => Promise.withResolvers<void>());
    proxy.hook = async ({ body }) => {
      if (!body?.port?.allowed_address_pairs) return undefined;
      proxy.hook = undefined;
      held.resolve();
      await released.promise;
      return { kind: 'lost', meanwhile: answered.resolve };
    };
    const pod = await net.startPod('late', node);
    await held.promise;
    await site().operator.kill();
    await pod.stop();
    await site().startOperator(INTERVAL);
    await net.expectPorts([]);
    released.resolve();
    await answered.promise;
    expect(await node.pairs()).toEqual([]);
    await soon(async () => expect((await net.ports()).map(({ tags }) => tags)).toEqual([[]]));
  });

  test(
    'what was half made for a pod, a pool and a Service that went while the operator was down is removed',
    IN_TURN,
    async () => {
      const { proxy, cluster } = site();
      // No create is answered, and nothing else is written.
      proxy.hook = (request) =>
        isWrite(request) ? { kind: request.method === 'POST' ? 'lost' : 'reset' } : undefined;
      const pod = await net.startPod('web', node);
      const service = await createService(net);
      await soon(async () => expect(await service.balancers()).toHaveLength(1));
      await soon(async () =>
        expect((await net.ports()).map(({ name }) => name)).toContain(`whereabouts-${pod.address}`),
      );
      await site().operator.kill();
      proxy.hook = undefined;
      await pod.stop();
      const force = { metadata: { finalizers: null } };
      await service.patch(force);
      await service.delete();
      await cluster.patch('addresspools', net.name, force);
      await cluster.delete('addresspools', net.name);

      await site().startOperator(INTERVAL);
      await soon(async () =>
        expect([await portIds(), await service.records()]).toEqual([[node.port.id], []]),
      );
      expect(await service.balancers()).toEqual([]);
    },
  );

  test('no secret or token has appeared in a log, an event or a status', IN_TURN, async () => {
    const { cluster, operators, proxy } = site();
    const tokens = new Set(proxy.requests.flatMap(({ token }) => token ?? []));
    const objects = await Promise.all(
      ['events', 'addresspools', 'services'].map((kind) => cluster.list(kind)),
    );
    const text = JSON.stringify(objects) + operators.map(({ daemon }) => daemon.output).join();
    expect(text).toContain('***');
    expect([...secrets, ...tokens].filter((each) => text.includes(each))).toEqual([]);
  });
}
