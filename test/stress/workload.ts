// The lives that pods lead. Each leaves no object behind, so at the end no record may be left either.
import type { Node } from './fleet.ts';
import { OURS } from './ledger.ts';
import { NETWORKS } from './networks.ts';
import type { Random } from './random.ts';
import type { Attachment, Pod, Runtime, Selection } from './runtime.ts';

export type Scene = {
  runtime: Runtime;
  random: Random;
  /** Unique to this life. */
  name: string;
  /** Resolves when an audit that began after the call has ended. */
  audited: () => Promise<void>;
};

const { wide, narrow, plain, bare, lasting, growing, resting, sliced } = NETWORKS;

function someNode({ runtime, random }: Scene, onlyOurs = false) {
  const nodes = runtime.fleet.nodes.filter(({ plugin }) => !onlyOurs || plugin === OURS);
  return random.weighted<Node>(nodes.map((node) => [node.share, node]));
}

/** Peers get only the networks whose keys they know. */
function someNetworks({ random }: Scene, ...nodes: Node[]): Selection[] {
  const ours = Number(nodes.every(({ plugin }) => plugin === OURS));
  const networks = random.weighted([
    [2, [wide]],
    [1, [narrow]],
    [0.5, [wide, narrow]],
    [6, [plain]],
    [1, [plain, plain]],
    [2, [bare]],
    [2 * ours, [growing]],
    [2 * ours, [resting]],
    [ours, [lasting]],
    [6 * ours, [sliced]],
  ]);
  return networks.map((network) => ({ network }));
}

async function start(scene: Scene, pod: Pod, selections: Selection[]) {
  const sandbox = await scene.runtime.startSandbox(pod, selections);
  await scene.audited();
  return sandbox;
}

/** Most pods end in order. For the others no DEL comes, and the operator has to act. */
async function end({ runtime, random, audited }: Scene, pod: Pod, sandbox: Attachment[]) {
  const { name } = pod.object.metadata;
  const manner = random.weighted([
    [16, 'in order'],
    [1, 'forced'],
    [1, 'finished'],
  ]);
  runtime.abandon(sandbox);
  if (manner === 'finished') await runtime.setStatus(pod, 'Failed');
  if (manner === 'in order') {
    await runtime.remove('pods', name, 30);
    await runtime.stopSandbox(sandbox);
    if (random.chance(0.1)) await runtime.stopSandbox(sandbox);
  }
  if (manner !== 'forced') await audited();
  await runtime.remove('pods', name);
}

/** `stay` keeps the pod running until it resolves. */
export async function ordinary(scene: Scene, stay?: Promise<unknown>) {
  const pod = await scene.runtime.createPod(scene.name, someNode(scene));
  const sandbox = await start(scene, pod, someNetworks(scene, pod.node));
  if (sandbox[0] && scene.random.chance(0.1)) {
    await scene.runtime.add(sandbox[0]);
    await scene.audited();
  }
  await stay;
  await end(scene, pod, sandbox);
}

/** The old sandbox's DEL comes before, during or after the ADD of the new one, which may be a new pod's. */
async function replaced(scene: Scene) {
  const { runtime, random, name } = scene;
  const [here, there] = [someNode(scene), someNode(scene)];
  const selections = someNetworks(scene, here, there);
  let pod = await runtime.createPod(name, here);
  const old = await start(scene, pod, selections);
  runtime.abandon(old);
  if (random.chance(0.5)) {
    await runtime.remove('pods', name);
    pod = await runtime.createPod(name, there);
  }
  const order = random.weighted([
    [1, 'before'],
    [2, 'during'],
    [1, 'after'],
  ]);
  const stopping = order === 'after' ? undefined : runtime.stopSandbox(old);
  if (order === 'before') await stopping;
  const sandbox = await runtime.startSandbox(pod, selections);
  await (stopping ?? runtime.stopSandbox(old));
  await scene.audited();
  await end(scene, pod, sandbox);
}

/** Half of the wishes are for the lowest addresses, where the other pods are. */
async function requesting(scene: Scene) {
  const { runtime, random, name } = scene;
  const pod = await runtime.createPod(name, someNode(scene, true));
  const ip = `10.21.${random.below(2)}.${1 + random.below(random.chance(0.5) ? 8 : 100)}`;
  await end(scene, pod, await start(scene, pod, [{ network: plain, ip }]));
}

async function statefulSet(scene: Scene) {
  const { runtime, name } = scene;
  const labels = { set: name };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'main', image: 'none' }] } };
  const spec = { replicas: 1, selector: { matchLabels: labels }, template };
  const { uid, namespace } = (await runtime.create('statefulsets', { metadata: { name }, spec })).metadata;
  const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'StatefulSet', name, uid, controller: true }];
  const member = { podref: `${namespace}/${name}-0`, ifName: 'net1' };
  for (let moves = 0; moves < 3; moves++) {
    const pod = await runtime.createPod(`${name}-0`, someNode(scene, true), { labels, ownerReferences });
    await end(scene, pod, await start(scene, pod, [{ network: lasting, lasting: member }]));
    await scene.audited();
  }
  runtime.ledger.end(member);
  await runtime.remove('statefulsets', name);
}

/** A virtual machine: a live migration, a stop, and a start. */
async function claim(scene: Scene) {
  const { runtime, name } = scene;
  const { metadata } = await runtime.create('ipamclaims', {
    metadata: { name },
    spec: { network: wide.name, interface: '' },
  });
  const owner = { podref: `${metadata.namespace}/ipamclaim:${name}` };
  const annotations = {
    'k8s.v1.cni.cncf.io/networks': JSON.stringify([{ name: wide.name, 'ipam-claim-reference': name }]),
  };
  const launch = async (suffix: string) => {
    const pod = await runtime.createPod(`${name}-${suffix}`, someNode(scene, true), { annotations });
    const sandbox = await start(scene, pod, [{ network: wide, lasting: owner }]);
    return () => end(scene, pod, sandbox);
  };
  for (const stop of [await launch('source'), await launch('target')]) await stop();
  await scene.audited();
  await (
    await launch('again')
  )();
  runtime.ledger.end(owner);
  await runtime.remove('ipamclaims', name);
}

export function live(scene: Scene) {
  return scene.random.weighted([
    [24, ordinary],
    [10, replaced],
    [3, requesting],
    [2, statefulSet],
    [1, claim],
  ])(scene);
}
