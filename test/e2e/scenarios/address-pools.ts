import assert from 'node:assert/strict';
import { dist } from '../../harness/paths.ts';
import { eventually, run } from '../commands.ts';
import { apply, get, kubectl, NAMESPACE, readyPods } from '../kubectl.ts';
import { audit, within } from '../networks.ts';
import { applySet, ping, scale, type Stage } from '../workloads.ts';

const applyPool = (name: string, spec: object) =>
  apply({ apiVersion: 'whereabouts.cni.cncf.io/v1alpha1', kind: 'AddressPool', metadata: { name }, spec });

const expectUsed = (name: string, used: number) =>
  eventually(async () => assert.equal((await get('addresspool', name)).status?.used, used));

/** Each team is a Deployment, and has a pool in the network's one subnet. */
export async function twoTeamsGrowAndRetire(base: Stage) {
  const [cidr] = base.network.subnets;
  const network = { ...base.network, subnets: [cidr] };
  const stage = { ...base, network };
  const part = (block: number, last: number) => ({
    cidr,
    start: `198.18.${block}.1`,
    end: `198.18.${block}.${last}`,
  });
  const of = (app: string) => ({ podSelector: { matchLabels: { app } } });
  const assertWithin = (pods, ...blocks: number[]) => {
    const subnets = blocks.map((block) => `198.18.${block}.0/24`);
    assert.deepEqual(
      pods.flatMap(network.addresses).filter((address) => !within(subnets, address)),
      [],
    );
  };
  const refusal = (words: RegExp) =>
    eventually(async () =>
      assert.match(
        await kubectl(['get', 'events', '--field-selector', 'reason=FailedCreatePodSandBox']),
        words,
      ),
    );

  await assert.rejects(
    applyPool('e2e-bad', { ranges: [{ cidr, end: '10.0.0.1' }] }),
    /spec.ranges\[0\].end "10.0.0.1"/,
  );
  await applyPool('e2e-red', { ranges: [part(10, 2)], ...of('red') });
  await applyPool('e2e-blue', { ranges: [part(20, 50)], ...of('blue'), quota: { perNamespace: 2 } });
  await network.define({ ipRanges: undefined, pools: ['e2e-red', 'e2e-red-new', 'e2e-blue'] });
  try {
    const [blue] = await Promise.all([
      scale(stage, 'Deployment', 'blue', 2),
      applySet(stage, 'Deployment', 'red', 4),
    ]);
    await refusal(/e2e-red has no free address/);
    await applyPool('e2e-red', { ranges: [part(10, 2), part(11, 50)], ...of('red') });
    const red = await readyPods('app=red', 4);
    assertWithin(red, 10, 11);
    assertWithin(blue, 20);
    await ping(network, red[0], blue[0]);
    const [address] = network.addresses(red[0]);
    const then = new Date().toISOString();

    await applyPool('e2e-red-new', { ranges: [part(12, 50)], ...of('red') });
    await kubectl(['delete', 'addresspool', 'e2e-red', '--wait=false']);
    await applySet(stage, 'Deployment', 'blue', 3);
    await refusal(/e2e-blue has no room in the quota/);
    await applySet(stage, 'Deployment', 'blue', 0);
    await expectUsed('e2e-red', 4);
    await kubectl(['rollout', 'restart', 'deployment/red']);
    await eventually(() => assert.rejects(get('addresspool', 'e2e-red'), /NotFound/), 120_000);
    assertWithin(await readyPods('app=red', 4), 12);
    await expectUsed('e2e-red-new', 4);
    await audit(base.network);
    const answer = await run(dist('whereaboutsctl'), [
      'who',
      address,
      '--at',
      then,
      '--namespace',
      NAMESPACE,
    ]);
    assert.ok(answer.includes(red[0].metadata.name), answer);
  } finally {
    await base.network.define();
    await kubectl([
      'delete',
      'addresspools',
      'e2e-red-new',
      'e2e-blue',
      '--ignore-not-found',
      '--wait=false',
    ]);
  }
}
