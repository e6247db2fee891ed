# Each node allocates from a /28 of its own, which the operator assigns.
# Needs Multus. Set "master" to an interface that your nodes have on one segment.
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: node-slices
spec:
  config: |
    {
      "cniVersion": "0.3.1",
      "name": "node-slices",
      "type": "macvlan",
      "master": "eth0",
      "ipam": {
        "type": "whereabouts",
        "range": "203.0.113.0/24",
        "node_slice_size": "/28"
      }
    }
---
apiVersion: v1
kind: Pod
metadata:
  name: node-slices
  annotations:
    k8s.v1.cni.cncf.io/networks: node-slices
spec:
  containers:
    - name: shell
      image: busybox:1.37
      command: [sleep, '86400']
