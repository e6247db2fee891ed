// The lives that pods lead. Each leaves no object behind, so at the end no record may be left either.
import type { Random } from '../simulation/random.ts';
import type { Node } from './fleet.ts';
import { OURS } from './ledger.ts';
import { NETWORKS, POOLED } from './networks.ts';
import type { Attachment, Pod, Runtime, Selection } from './runtime.ts';

export type Scene = {
  runtime: Runtime;
  random: Random;
  /** Unique to this life. */
  name: string;
  /** Resolves when an audit that began after the call has ended. */
  audited: () => Promise<void>;
};

const { wide, plain, lasting } = NETWORKS;

function someNode({ runtime, random }: Scene, onlyOurs = false) {
  const nodes = runtime.fleet.nodes.filter(
    ({ plugin, earlier }) => !onlyOurs || (plugin === OURS && !earlier),
  );
  return random.pick<Node>(nodes.flatMap((node) => Array(node.share).fill(node)));
}

/** Peers get only the networks whose keys they know. */
function someNetworks({ random }: Scene, ...nodes: Node[]): Selection[] {
  const common = { wide: 3, narrow: 2, 'wide narrow': 1, plain: 10, 'plain plain': 2, bare: 6 };
  const onlyOurs = nodes.every(({ plugin }) => plugin === OURS) && {
    growing: 4,
    resting: 4,
    lasting: 2,
    sliced: 14,
  };
  const names = random.weighted({ ...common, ...onlyOurs }).split(' ');
  return names.map((name) => ({ network: NETWORKS[name] }));
}

async function start(scene: Scene, pod: Pod, selections: Selection[]) {
  const sandbox = await scene.runtime.startSandbox(pod, selections);
  await scene.audited();
  return sandbox;
}

/** So that the audit sees what comes of a disaster. Half do not wait for their records: their DEL races the recovery. */
const linger = ({ runtime, name }: Scene, sandbox: Attachment[]) =>
  runtime.linger(
    sandbox.map((each) => each.lasting ?? each),
    /[02468]$/.test(name),
  );

/** Most pods end in order. For the others no DEL comes, and the operator has to act. */
async function end(scene: Scene, pod: Pod, sandbox: Attachment[]) {
  const { runtime, random, audited } = scene;
  const { name } = pod.object.metadata;
  const manner = random.weighted({ 'in order': 16, forced: 1, finished: 1 });
  await linger(scene, sandbox);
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
  await linger(scene, old);
  runtime.abandon(old);
  if (random.chance(0.5)) {
    await runtime.remove('pods', name);
    pod = await runtime.createPod(name, there);
  }
  const order = random.weighted({ before: 1, during: 2, after: 1 });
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
  const ip = `10.21.${random.pick([0, 1])}.${random.between(1, 20)}`;
  await end(scene, pod, await start(scene, pod, [{ network: plain, ip }]));
}

async function pooled(scene: Scene) {
  const pod = await scene.runtime.createPod(scene.name, someNode(scene, true));
  await end(scene, pod, await start(scene, pod, [{ network: POOLED }]));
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
  await runtime.linger([member]);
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
  await runtime.linger([owner], true);
  runtime.ledger.end(owner);
  await runtime.remove('ipamclaims', name);
}

/** A pod that is in a snapshot, but whose sandbox is not. Each step gives the next: the new sandbox, then the end. */
export async function straddling(scene: Scene) {
  const { runtime, random, name } = scene;
  const pod = await runtime.createPod(name, someNode(scene));
  const selections = someNetworks(scene, pod.node);
  const old = random.chance(0.5) ? await start(scene, pod, selections) : [];
  return async () => {
    await linger(scene, old);
    await runtime.stopSandbox(old);
    const sandbox = await start(scene, pod, selections);
    return () => end(scene, pod, sandbox);
  };
}

/** A deleted pod that a restore has brought back. */
export async function revived(scene: Scene, pod: Pod) {
  await end(scene, pod, await start(scene, pod, pod.selections!));
}

export function live(scene: Scene) {
  if (scene.runtime.fleet.hasPools && scene.random.chance(0.3)) return pooled(scene);
  const lives = { ordinary, replaced, requesting, statefulSet, claim };
  return lives[
    scene.random.weighted({ ordinary: 24, replaced: 10, requesting: 3, statefulSet: 2, claim: 1 })
  ](scene);
}
