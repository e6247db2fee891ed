# RKE2 uses the standard paths. Leave its own rke2-whereabouts chart disabled.
cniConf:
  confDir: /etc/cni/net.d
  binDir: /opt/cni/bin
# Ignored where SELinux is off.
securityContext:
  seLinuxOptions:
    type: spc_t
