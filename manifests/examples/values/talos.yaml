# Talos uses the standard paths. The single-file plugin needs glibc, which its hosts do not have by
# default, so every call must go through the agent: keep it on, and ahead of other pods.
cniConf:
  confDir: /etc/cni/net.d
  binDir: /opt/cni/bin
agent:
  enabled: true
priorityClassName: system-node-critical
