# Pods whose second address Neutron knows, and an Octavia balancer in front of them.
# Needs Multus and the openstack integration. Set "network" and the range to those of a Neutron network on which each
# node has a port, and "master" to that port's interface.
apiVersion: whereabouts.cni.cncf.io/v1alpha1
kind: AddressPool
metadata:
  name: data
spec:
  ranges:
    - { cidr: 192.0.2.0/24, start: 192.0.2.128, end: 192.0.2.254 }
  openstack:
    network: data
    subnets: [data-v4]
    securityGroups: [pods]
---
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: data
spec:
  config: |
    {
      "cniVersion": "1.0.0",
      "name": "data",
      "type": "ipvlan",
      "master": "eth1",
      "ipam": { "type": "whereabouts", "pools": ["data"] }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
      annotations:
        k8s.v1.cni.cncf.io/networks: data
    spec:
      readinessGates:
        - conditionType: whereabouts.cni.cncf.io/openstack-ready
      containers:
        - name: web
          image: busybox:1.37
          command: [sh, -c, 'hostname > /tmp/index.html && exec httpd -f -p 8080 -h /tmp']
          ports:
            - { name: http, containerPort: 8080 }
---
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    whereabouts.cni.cncf.io/pool: data
    k8s.v1.cni.cncf.io/service-network: data
    whereabouts.cni.cncf.io/selector: app=web
spec:
  type: LoadBalancer
  loadBalancerClass: whereabouts.cni.cncf.io/octavia
  allocateLoadBalancerNodePorts: false
  ports:
    - { name: http, port: 80, targetPort: http }
