# MicroK8s keeps its CNI files in the snap's directory.
cniConf:
  confDir: /var/snap/microk8s/current/args/cni-network
  binDir: /var/snap/microk8s/current/opt/cni/bin
