apiVersion: v2
# The Go projects' chart name. Object names and immutable selectors derive from it, so keeping it
# lets `helm upgrade` replace either of their releases in place.
name: whereabouts-chart
description: Cluster-wide IP address management for Kubernetes networks (whereabouts-ts)
type: application
version: 0.2.0
appVersion: 0.2.0
# Webhook match conditions are on by default from 1.28.
kubeVersion: '>=1.28.0-0'
keywords: [cni, ipam, multus, whereabouts]
