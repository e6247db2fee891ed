# OpenShift installs a Whereabouts of its own at these paths, and its network operator restores it.
# Use these values only on a cluster where that has been turned off. The node pods need:
#   oc adm policy add-scc-to-user privileged -n kube-system -z whereabouts
fullnameOverride: whereabouts
cniConf:
  confDir: /etc/kubernetes/cni/net.d
  binDir: /var/lib/cni/bin
securityContext:
  seLinuxOptions:
    type: spc_t
