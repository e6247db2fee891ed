# Pods and load balancers on one subnet. It needs integrations.loadBalancers.enabled in the chart.
apiVersion: whereabouts.cni.cncf.io/v1alpha1
kind: AddressPool
metadata:
  name: frontend
spec:
  ranges:
    - { cidr: 192.0.2.0/24, start: 192.0.2.64 }
---
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    whereabouts.cni.cncf.io/pool: frontend
spec:
  type: LoadBalancer
  selector:
    app: web
  ports:
    - { name: http, port: 80 }
