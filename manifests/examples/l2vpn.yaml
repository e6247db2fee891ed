# Three ways to have a VXLAN identifier in NetBox. Needs integrations.l2vpn.enabled. See docs/how-to/l2vpn.md.
# The first free one of a range, kept in NetBox for when the claim is made again.
apiVersion: netbox.dev/v1
kind: L2VPNClaim
metadata:
  name: blue
spec:
  type: vxlan-evpn
  identifierRangeStart: 5000
  identifierRangeEnd: 5999
  description: The blue team's network
  preserveInNetbox: true
---
# An exact one.
apiVersion: netbox.dev/v1
kind: L2VPNClaim
metadata:
  name: green
spec:
  type: vxlan
  identifier: 6000
---
# Without a claim, under a name of its own. It has no restoration hash.
apiVersion: netbox.dev/v1
kind: L2VPN
metadata:
  name: backbone
spec:
  name: Backbone
  type: vxlan
  identifier: 7000
