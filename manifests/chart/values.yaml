# docs/reference/chart.md describes every value. Top-level pod settings belong to the node DaemonSet.

image:
  # No image is published: build one with `npm run image` and push it to your registry.
  repository: localhost/whereabouts-ts
  tag: '' # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ''
fullnameOverride: ''
# Also the home of pools and reservations. Empty means the release's namespace.
namespaceOverride: kube-system

# How new addresses are stored where a network does not say: ippool or address. Empty leaves each node's flat file
# as it is, which means ippool on a new node.
layout: ''

crds:
  install: true

rbac:
  # Keeps the Go plugins working on nodes that a rolling upgrade has not reached yet.
  goPlugins: false
  # Lets each agent watch its node's pods, which saves a request in each ADD. RBAC cannot limit that to one node.
  watchPods: true

# Keeps each node from the addresses that are attached on other nodes. Needs Kubernetes 1.30, and protects only the
# address layout: see docs/reference/security.md.
nodeRestriction:
  enabled: false

serviceAccount:
  create: true
  name: ''
  annotations: {}

cniConf:
  confDir: /etc/cni/net.d
  binDir: /opt/cni/bin
  stateDir: /var/lib/cni/whereabouts

agent:
  enabled: true
  metricsPort: 0

updateStrategy: RollingUpdate
podAnnotations: {}
podSecurityContext: {}
securityContext:
  # Root without capabilities: enough to write the host's root-owned CNI directories.
  runAsUser: 0
  runAsGroup: 0
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
  seccompProfile:
    type: RuntimeDefault
resources:
  requests:
    cpu: 50m
    memory: 96Mi
  # No CPU limit: throttling the agent would delay every pod that starts on the node.
  limits:
    memory: 256Mi
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
    effect: NoSchedule
affinity: {}
priorityClassName: ''

operator:
  enabled: true
  replicas: 2
  image: {} # repository, tag and pullPolicy, each defaulting to the top-level one
  logLevel: info
  serviceCIDRs: []
  historySizeMiB: 16 # 0 stores none; allocations and releases are still logged
  extraArgs: []
  hostNetwork: false
  controlPlaneLabel: controller-manager
  podAnnotations: {}
  securityContext:
    runAsNonRoot: true
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]
    seccompProfile:
      type: RuntimeDefault
  resources:
    requests:
      cpu: 50m
      memory: 128Mi
    limits:
      memory: 384Mi
  nodeSelector: {}
  tolerations: [] # the top-level ones if you changed them, else only the control plane's taints
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ''

# Each runs in the operator, and adds only its own permissions. Secrets are in the operator's namespace.
integrations:
  clusterID: '' # marks what this cluster makes elsewhere; empty is the kube-system namespace's UID
  services:
    enabled: false
  loadBalancers:
    enabled: false
    announcer: metallb # or kube-vip, cilium
  remoteEndpoints:
    enabled: false
    secretName: '' # holds the kubeconfig of the gateway's cluster; empty publishes in this one
    namespace: ''
    installCRDs: true
  netbox:
    enabled: false
    secretName: whereabouts-netbox
  l2vpn:
    enabled: false
    installCRDs: true
  openstack:
    enabled: false
    secretName: whereabouts-openstack
    cloud: ''

webhook:
  failurePolicy: Ignore

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

prometheusRule:
  enabled: false
  labels: {}

dashboard:
  enabled: false
  namespace: '' # where Grafana's sidecar looks, if not beside the other objects
  labels:
    grafana_dashboard: '1'
