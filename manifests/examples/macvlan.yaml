# A second interface, with an address that is unique across the cluster.
# Needs Multus. Set "master" to an interface that your nodes have on one segment.
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: macvlan
spec:
  config: |
    {
      "cniVersion": "0.3.1",
      "name": "macvlan",
      "type": "macvlan",
      "master": "eth0",
      "ipam": {
        "type": "whereabouts",
        "range": "192.0.2.0/24",
        "exclude": ["192.0.2.0/28"]
      }
    }
---
apiVersion: v1
kind: Pod
metadata:
  name: macvlan
  annotations:
    k8s.v1.cni.cncf.io/networks: macvlan
spec:
  containers:
    - name: shell
      image: busybox:1.37
      command: [sleep, '86400']
