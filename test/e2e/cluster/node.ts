import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { eventually, run } from '../commands.ts';
import { cgroupPaths, createCgroup, removeCgroup } from './cgroups.ts';
import { daemon } from './control-plane.ts';
import { BUSYBOX_IMAGE } from './images.ts';
import { joinLan } from './lan.ts';

export const NODE_NAMES = ['node-a', 'node-b'];

export const nodeCgroups = (dir: string, node: string) => cgroupPaths(`${basename(dir)}-${node}`);

const CONTAINERD_CONFIG = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${BUSYBOX_IMAGE}"
# Without CAP_SYS_RESOURCE, lowering the score fails every sandbox.
restrict_oom_score_adj = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/opt/cni/bin"
`;

const kubeletConfig = () => ({
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  // Only the cluster's own segment can reach it.
  authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
  authorization: { mode: 'AlwaysAllow' },
  cgroupDriver: 'cgroupfs',
  failCgroupV1: false,
  failSwapOn: false,
  protectKernelDefaults: true,
  makeIPTablesUtilChains: false,
  oomScoreAdj: Number(readFileSync('/proc/self/oom_score_adj', 'utf8')),
  maxOpenFiles: Number(/Max open files +\d+ +(\d+)/.exec(readFileSync('/proc/self/limits', 'utf8'))[1]),
  imageGCHighThresholdPercent: 100,
  evictionHard: { 'memory.available': '50Mi' },
  volumePluginDir: '/var/lib/kubelet/volume-plugins',
  nodeStatusUpdateFrequency: '2s',
});

const UNSHARE = 'unshare --mount --uts --ipc --pid --mount-proc --kill-child'.split(' ');
// Only process 1 enters the cgroups, since boot.sh could not move its parent out of them again. The cgroup
// namespace comes last, because it is rooted wherever the process then is.
const ENTER =
  'for cgroup in $1; do echo $$ >"$cgroup/cgroup.procs" || exit; done; shift; exec unshare --cgroup "$@"';

/** A kubelet and containerd with their own network, processes, cgroups and disk. */
export async function startNode(dir: string, name: string, images: string[]) {
  const disk = join(dir, name);
  mkdirSync(disk);
  writeFileSync(join(disk, 'containerd.toml'), CONTAINERD_CONFIG);
  writeFileSync(join(disk, 'kubelet.json'), JSON.stringify(kubeletConfig()));
  const address = await joinLan(name, 11 + NODE_NAMES.indexOf(name));
  const cgroups = nodeCgroups(dir, name);

  const boot = (toImport: string[]) => {
    cgroups.forEach(createCgroup);
    return daemon(dir, name, 'nsenter', [
      ...[`--net=/run/netns/${name}`, ...UNSHARE, 'sh', '-c', ENTER, 'sh', cgroups.join(' ')],
      ...[join(import.meta.dirname, 'boot.sh'), disk, name, address, join(dir, `${name}.kubeconfig`)],
      ...toImport,
    ]);
  };
  let machine = boot(images);

  return {
    /** Where the node's `path` is kept, for editing while it is off. */
    onDisk: (path: string) => join(disk, 'mounts', path),
    restartKubelet() {
      const namespaces = `/proc/${machine.pid}/ns`;
      const enter = [`--mount=${namespaces}/mnt`, `--pid=${namespaces}/pid_for_children`];
      return run('nsenter', [...enter, 'sh', '-c', 'kill "$(cat /run/kubelet.pid)"']);
    },
    async powerOff() {
      machine.ref();
      machine.kill('SIGKILL');
      await once(machine, 'exit');
      await eventually(() => cgroups.forEach(removeCgroup));
    },
    powerOn() {
      machine = boot([]);
    },
  };
}
