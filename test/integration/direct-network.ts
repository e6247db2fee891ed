import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { findFlatFile } from '../../lib/config/flat-file.ts';
import {
  callPlugin,
  dist,
  freshNamespace,
  type Json,
  type Namespace,
  networkConfig,
  type PluginCall,
  RESERVATIONS,
  scratchDir,
} from '../harness/index.ts';

/** A network served by the single-file plugin, with a namespace and a node folder of its own. */
export async function directNetwork(ipam: Json, { outer = {}, flat = {}, cluster }: Json = {}) {
  const ns: Namespace = await (cluster?.createNamespace() ?? freshNamespace());
  const dir = scratchDir();
  const defaults = {
    kubernetes: { kubeconfig: ns.kubeconfig },
    configuration_path: dir,
    state_dir: join(dir, 'state'),
  };
  const flatFile = join(dir, 'whereabouts.conf');
  writeFileSync(flatFile, JSON.stringify({ ...defaults, ...flat }));
  writeFileSync(join(dir, 'nodename'), 'node-1');

  const configWith = (moreIpam = {}, moreOuter = {}) =>
    networkConfig({ configuration_path: flatFile, ...ipam, ...moreIpam }, { ...outer, ...moreOuter });
  const call = (command: string, pod?: string, more: PluginCall = {}) =>
    callPlugin(dist('whereabouts'), {
      command,
      pod: pod && `${ns.name}/${pod}`,
      config: configWith(),
      ...more,
    });

  return {
    ns,
    dir,
    flatFile,
    configWith,
    call,
    /** The addresses of an ADD that must succeed. */
    async add(pod: string, more?: PluginCall) {
      const { exitCode, stdout, json } = await call('ADD', pod, more);
      expect(exitCode, stdout).toBe(0);
      return json.ips.map(({ address }) => address);
    },
    /** The keys of each pool, and the names of the reservations. */
    async stored() {
      const [pools, reservations] = await Promise.all([ns.list('ippools'), ns.list(RESERVATIONS)]);
      return {
        pools: Object.fromEntries(
          pools.map(({ metadata, spec }) => [metadata.name, Object.keys(spec.allocations)]),
        ),
        reservations: reservations.map(({ metadata }) => metadata.name),
      };
    },
  };
}

export const NOTHING = { pools: {}, reservations: [] };
export const SILENT_SUCCESS = { exitCode: 0, stdout: '' };

export const failure = (code: number, words: string) => ({
  exitCode: 1,
  json: { cniVersion: expect.any(String), code, msg: expect.stringContaining(words) },
});

/** A call that names no flat file would use this machine's, and so reach the cluster that it belongs to. */
export function expectNoHostFlatFile() {
  const read = () => {
    throw Object.assign(new Error('missing'), { code: 'ENOENT' });
  };
  const { tried } = findFlatFile(undefined, { read });
  expect(tried.filter(existsSync), 'this test needs a machine without Whereabouts installed').toEqual([]);
}
