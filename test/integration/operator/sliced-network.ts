import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import {
  callPlugin,
  dist,
  eventually,
  type Json,
  type Namespace,
  networkConfig,
  ROOT,
  scratchDir,
  uniqueName,
} from '../../harness/index.ts';

export const DEFINITION_CRD = join(ROOT, 'test/fixtures/crds/network-attachment-definitions.yaml');

export const definitionOf = (name: string, config: Json) => ({
  apiVersion: 'k8s.cni.cncf.io/v1',
  kind: 'NetworkAttachmentDefinition',
  metadata: { name },
  spec: { config: typeof config === 'string' ? config : JSON.stringify(config) },
});

/** The message of an event about an object, once there is one. */
export const eventAbout = (ns: Namespace, name: string, reason: string): Promise<string> =>
  eventually(async () => {
    const [event] = await ns.list('events', {
      fieldSelector: `involvedObject.name=${name},reason=${reason}`,
    });
    return event.message;
  });

/** A node's `whereabouts.d`, as the installer leaves it. The machine's host name is another. */
export function nodeFolder(home: Namespace, node: string) {
  const dir = scratchDir();
  const flat = { kubernetes: { kubeconfig: home.kubeconfig }, state_dir: join(dir, 'state') };
  writeFileSync(join(dir, 'whereabouts.conf'), JSON.stringify(flat));
  writeFileSync(join(dir, 'nodename'), node);
  return dir;
}

/** A network whose records are in `home`, and whose definition and pods are in `apps`. */
export function slicedNetwork(home: Namespace, apps: Namespace, ipam: Json, name = uniqueName('net')) {
  let current = { network_name: name, ...ipam };
  const configOf = (more = {}) => networkConfig({ ...current, ...more }, { name });

  const call = (command: string, node: string, pod: Json) =>
    callPlugin(dist('whereabouts'), {
      command,
      pod,
      config: configOf({ configuration_path: nodeFolder(home, node) }),
    });

  const network = {
    name,
    /** The NodeSlicePool's name. */
    pool: name,
    /** Creates the definition, or edits it. */
    async define(changes: Json = {}) {
      current = { ...current, ...changes };
      await apps.apply(definitionOf(name, configOf()));
    },
    stored: () => home.get('nodeslicepools', network.pool),
    /** Waits until exactly these slices are assigned: "node slice". */
    assigns: (...expected: string[]) =>
      eventually(async () => {
        const { allocations } = (await network.stored()).status;
        const assigned = allocations.flatMap(({ nodeName, sliceRange }: Json) =>
          nodeName ? `${nodeName} ${sliceRange}` : [],
        );
        expect(assigned.sort()).toEqual(expected.toSorted());
      }),
    async tryAdd(node: string) {
      const pod = await apps.createPod(uniqueName('pod'), { node });
      return { pod, ...(await call('ADD', node, pod)) };
    },
    async add(node: string) {
      const { pod, exitCode, stdout, json } = await network.tryAdd(node);
      expect(exitCode, stdout).toBe(0);
      const del = async () => expect(await call('DEL', node, pod)).toMatchObject({ exitCode: 0 });
      return { address: json.ips[0].address, del };
    },
  };
  return network;
}
