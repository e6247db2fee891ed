import assert from 'node:assert/strict';
import { readManifests } from '../../harness/client.ts';
import { startCoreDns } from '../../harness/coredns.ts';
import { HUB_ADDRESS } from '../cluster/lan.ts';
import { eventually } from '../commands.ts';
import { apply, kubectl, list, NAMESPACE, readyPods } from '../kubectl.ts';
import { records } from '../networks.ts';
import { secondInterface } from '../second-interface.ts';
import { clear, type Stage } from '../workloads.ts';

const DNS = {
  dnsPolicy: 'None',
  dnsConfig: {
    nameservers: [HUB_ADDRESS],
    searches: [`${NAMESPACE}.svc.cluster.local`],
    options: [{ name: 'ndots', value: '5' }],
  },
};

/** db-1 asks for db-0 by name. Only db-0 gives this answer, and only net1 leads to this address. */
const reachesFirstReplicaAt = (address: string) =>
  eventually(async () => {
    const script = `timeout 5 wget -O - http://db-0.db:8080/ 2>&1; ip route get ${address}`;
    const said = await kubectl(['exec', 'db-1', '--', 'sh', '-ec', script]);
    assert.ok(said.includes(`(${address}:8080)`), said);
    assert.match(said, /^db-0$/m);
    assert.match(said, / dev net1 /);
  }, 60_000);

/** Runs manifests/examples/services.yaml. */
export async function nameFollowsReplica(stage: Stage) {
  const { cluster, network } = stage;
  const [definition, service, set] = readManifests('manifests/examples/services.yaml');
  const { metadata, spec } = set.spec.template;
  set.metadata.labels = { workload: 'true' };
  metadata.labels.workload = 'true';
  spec.containers[0].image = cluster.busyboxImage;
  Object.assign(spec, DNS, { automountServiceAccountToken: false });

  await apply(...readManifests('test/fixtures/crds/network-attachment-definitions.yaml'));
  await using dns = await startCoreDns(process.env.KUBECONFIG, 'e2e', HUB_ADDRESS, 53);
  const second = await secondInterface(cluster, definition);
  await eventually(() => second.define());
  await network.define({}, [second.plugin]);
  await apply(service, set);
  const [before] = await Promise.all((await readyPods('app=db', 2)).map(second.report));
  await reachesFirstReplicaAt(before);

  // Or the new pod would get the same address, and a stale answer would pass.
  await second.define({ range_start: '203.0.113.100' });
  await kubectl(['delete', 'pod', 'db-0']);
  const [restarted] = await readyPods('app=db', 2);
  const after = await second.report(restarted);
  assert.notEqual(after, before);
  await reachesFirstReplicaAt(after);

  await kubectl(['delete', 'service', 'db']);
  await clear(stage);
  await eventually(async () => {
    const left = await records({ ...network, subnets: ['203.0.113.0/24'] });
    assert.deepEqual(left, { entries: [], reservations: [] });
    assert.deepEqual(await list('endpointslices', '-l', 'kubernetes.io/service-name=db'), []);
  });
  await network.define();
}
