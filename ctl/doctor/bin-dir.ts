import { posix } from 'node:path';
import { readPod } from '../../lib/ipam/pods.ts';
import { counted, some } from '../../lib/words.ts';
import type { Session } from '../session.ts';
import type { Workload } from '../workloads.ts';
import { findEvents } from './events.ts';
import { error, type Finding, note } from './finding.ts';

/** As libcni says it, with the quotes escaped by each layer above. Only plain paths, since one goes into a command. */
const NOT_FOUND = /failed to find plugin \\*"whereabouts\\*" in path \[(\/[\w./@+ -]*)\]/;
const PODS_READ = 20;

const normalised = (path: string): string => posix.resolve('/', path);

/** All three implementations call the volume `cnibin`. */
function binDirOf({ object }: Workload): string[] {
  const volumes = object.spec.template.spec?.volumes ?? [];
  return volumes.flatMap(({ name, hostPath }) =>
    name === 'cnibin' && hostPath ? normalised(hostPath.path) : [],
  );
}

/** An installer is ready wherever it was told to put the plugin. Only pods that fail show where the runtime looks. */
export async function checkBinDir(session: Session, installers: readonly Workload[]): Promise<Finding[]> {
  const events = await findEvents(session, 'Pod', 'FailedCreatePodSandBox', NOT_FOUND);
  if (!events)
    return [note('You may not list events, so pods that cannot find the plugin were not looked for')];
  const latest = [...Map.groupBy(events, ({ object }) => object.uid).values()].flatMap(
    ([first]) => first ?? [],
  );
  const stuck = await Promise.all(
    latest.slice(0, PODS_READ).map(async ({ object: { namespace = '', name = '', uid }, text }) => {
      // Events outlast the fault by an hour.
      const pod = await readPod(session.api, { namespace, name });
      const waits = pod?.metadata.uid === uid && pod?.status?.phase === 'Pending';
      return waits ? [{ name: `${namespace}/${name}`, text }] : [];
    }),
  );
  const installed = installers.flatMap(binDirOf);
  return [...Map.groupBy(stuck.flat(), ({ text }) => text)].map(([text, pods]) => {
    const searched = [...new Set(text.split(/ +/).map(normalised))];
    const which = `${counted(pods.length, 'pod')} (${some(pods.map(({ name }) => name))})`;
    const problem = `The runtime did not find the plugin in ${searched.join(' or ')} for ${which}`;
    if (searched.some((path) => installed.includes(path)))
      return error(
        problem,
        "That is where it is installed: check that their nodes have an installer, and that Multus's daemon mounts the directory",
      );
    return error(
      `${problem}; it is installed in ${installed.join(' and ') || 'another directory'}`,
      `Upgrade the chart with --set cniConf.binDir=${searched[0]}, or give the DaemonSet's cnibin volume that path`,
    );
  });
}
