// What an integration test imports. Daemons and scratch folders are removed when its file ends.
//
//   const ns = await freshNamespace();
//   const node = await installNode(ns);
//   const pod = await ns.createPod('web', { node: node.name });
//   const { json } = await node.call({ pod, config: networkConfig({ range: '10.0.0.0/24' }) });
//   const pool = await ns.get('ippools', '10.0.0.0-24');
//
// Without a node: callPlugin(dist('whereabouts'), ...) with `kubernetes: { kubeconfig: ns.kubeconfig }`.
// For other CRDs or an outage: `await using own = await startControlPlane({ crds })`.
import { inject } from 'vitest';
import { Cluster } from './cluster.ts';

export * from './client.ts';
export * from './cluster.ts';
export * from './control-plane.ts';
export * from './eventually.ts';
export * from './installed-node.ts';
export * from './metrics.ts';
export * from './operator.ts';
export * from './paths.ts';
export * from './peers.ts';
export * from './plugin.ts';
export * from './processes.ts';
export * from './proxy.ts';
export * from './releases.ts';
export * from './stored-data.ts';
export * from './tools.ts';

/** The control plane that all test files share, with our CRDs. */
export const sharedCluster = () => new Cluster(inject('access'));

export const freshNamespace = () => sharedCluster().createNamespace();
