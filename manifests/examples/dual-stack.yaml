# One IPv4 and one IPv6 address on the same interface.
# Needs Multus. Set "master" to an interface that your nodes have on one segment.
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: dual-stack
spec:
  config: |
    {
      "cniVersion": "0.3.1",
      "name": "dual-stack",
      "type": "macvlan",
      "master": "eth0",
      "ipam": {
        "type": "whereabouts",
        "ipRanges": [{ "range": "198.51.100.0/24" }, { "range": "fd00:51::/64" }]
      }
    }
---
apiVersion: v1
kind: Pod
metadata:
  name: dual-stack
  annotations:
    k8s.v1.cni.cncf.io/networks: dual-stack
spec:
  containers:
    - name: shell
      image: busybox:1.37
      command: [sleep, '86400']
