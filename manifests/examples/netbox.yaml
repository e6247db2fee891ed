# A pool whose addresses appear in NetBox, and that keeps off those which others have there. See docs/how-to/netbox.md.
# Needs Multus and integrations.netbox.enabled. NetBox must have the prefix in that VRF, the tenant and the tag.
# Set "master" to an interface that your nodes have.
apiVersion: whereabouts.cni.cncf.io/v1alpha1
kind: AddressPool
metadata:
  name: vlan-20
spec:
  ranges:
    - { cidr: 10.20.0.0/22, start: 10.20.0.10, gateway: 10.20.0.1 }
  netbox:
    vrf: Production
    tenant: Platform
    tags: [kubernetes]
---
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: vlan-20
spec:
  config: |
    {
      "cniVersion": "1.0.0",
      "name": "vlan-20",
      "type": "macvlan",
      "master": "eth0",
      "ipam": { "type": "whereabouts", "pools": ["vlan-20"] }
    }
