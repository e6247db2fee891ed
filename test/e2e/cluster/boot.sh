#!/bin/bash
# Process 1 of a node, in namespaces of its own: boot.sh DISK NAME ADDRESS KUBECONFIG [IMAGE...]
# What it keeps under DISK survives a restart; none of it touches the machine's own directories.
set -euo pipefail
(($$ == 1)) || { echo "boot.sh mounts over /etc and /run: only 'npm run e2e' may start it" >&2; exit 1; }
disk=$1 name=$2 address=$3 kubeconfig=$4
shift 4

for top in etc opt; do
  mkdir -p "$disk/$top"/{upper,work}
  mount -t overlay overlay -o "lowerdir=/$top,upperdir=$disk/$top/upper,workdir=$disk/$top/work" "/$top"
done
for path in /etc/cni /opt/cni /var/lib /var/log; do
  mkdir -p "$disk/mounts$path" "$path"
  mount --bind "$disk/mounts$path" "$path"
done
mkdir -p /etc/cni/net.d /opt/cni/bin
mount -t tmpfs tmpfs /run
hostname "$name"
rm -f /etc/{hostname,machine-id,resolv.conf}
echo "$name" >/etc/hostname
md5sum <<<"$name" | cut -c-32 >/etc/machine-id
touch /etc/resolv.conf

# Mounted afresh, each hierarchy starts at this node's cgroup, so /kubepods lands inside it.
hierarchies=$(awk '$3 ~ /^cgroup2?$/ && $2 ~ "^/sys/fs/cgroup" { print $2, $3, $4 }' /proc/mounts)
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
while read -r path type options; do
  mkdir -p "$path"
  mount -t "$type" -o "$options" "$type" "$path"
done <<<"$hierarchies"

# In cgroup v2, the node's cgroup can give its children controllers only once it holds no process.
if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
  mkdir /sys/fs/cgroup/init
  echo $$ >/sys/fs/cgroup/init/cgroup.procs
  sed -E 's/\w+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
fi

# kubelet insists on these values. It is shown them, and the kernel's stay as they are.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  shown=$(mktemp -p /run)
  echo "${setting#*=}" >"$shown"
  mount --bind "$shown" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

containerd --config "$disk/containerd.toml" &
until ctr version >/dev/null 2>&1; do sleep 0.2; done
for image; do ctr --namespace k8s.io images import "$image"; done

while true; do
  kubelet --config "$disk/kubelet.json" --kubeconfig "$kubeconfig" --node-ip "$address" &
  echo $! >/run/kubelet.pid
  wait $! || sleep 1
done
