# A StatefulSet whose replicas are found by name on a second network: db-0.db, db-1.db, and db for all that are ready.
# Needs Multus and the chart's integrations.services.enabled. Set "master" to an interface that your nodes share.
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
      "ipam": { "type": "whereabouts", "range": "203.0.113.0/24" }
    }
---
apiVersion: v1
kind: Service
metadata:
  name: db
  annotations:
    k8s.v1.cni.cncf.io/service-network: storage
    whereabouts.cni.cncf.io/selector: app=db
spec:
  clusterIP: None
  ports:
    - { name: http, port: 8080, targetPort: http }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
spec:
  serviceName: db
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: db }
  template:
    metadata:
      labels: { app: db }
      annotations:
        k8s.v1.cni.cncf.io/networks: storage
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: server
          image: busybox:1.37
          # Each replica answers with its own name.
          command: [sh, -c, 'mkdir /www; hostname >/www/index.html; exec httpd -f -p 8080 -h /www']
          ports:
            - { name: http, containerPort: 8080 }
