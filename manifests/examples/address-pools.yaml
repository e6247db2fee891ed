# Two teams on one network. Each has a part of the subnet, and no namespace may take more than 20 addresses.
# Needs Multus. Set "master" to an interface that your nodes have, and label a namespace team=red or team=blue.
apiVersion: whereabouts.cni.cncf.io/v1alpha1
kind: AddressPool
metadata:
  name: storage-red
spec:
  ranges:
    - { cidr: 203.0.113.0/24, start: 203.0.113.10, end: 203.0.113.99 }
  reserved:
    - { address: 203.0.113.20, description: filer }
  namespaceSelector: { matchLabels: { team: red } }
  quota: { perNamespace: 20 }
---
apiVersion: whereabouts.cni.cncf.io/v1alpha1
kind: AddressPool
metadata:
  name: storage-blue
spec:
  ranges:
    - { cidr: 203.0.113.0/24, start: 203.0.113.100, end: 203.0.113.199 }
  namespaceSelector: { matchLabels: { team: blue } }
  quota: { perNamespace: 20 }
---
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: storage
spec:
  config: |
    {
      "cniVersion": "1.0.0",
      "name": "storage",
      "type": "macvlan",
      "master": "eth0",
      "ipam": { "type": "whereabouts", "pools": ["storage-red", "storage-blue"] }
    }
