# Apply this in the gateway's cluster: a namespace for RemoteEndpoints, and an account that may publish in it.
# docs/how-to/remote-endpoints.md makes a kubeconfig from its token. Services are annotated as in services.yaml.
apiVersion: v1
kind: Namespace
metadata:
  name: edge
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: publisher
  namespace: edge
---
# Kubernetes fills in a token that does not expire.
apiVersion: v1
kind: Secret
metadata:
  name: publisher-token
  namespace: edge
  annotations:
    kubernetes.io/service-account.name: publisher
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: publisher
  namespace: edge
rules:
  - apiGroups: [epic.acnodal.io]
    resources: [remoteendpoints]
    verbs: [get, list, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: publisher
  namespace: edge
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: publisher
subjects:
  - kind: ServiceAccount
    name: publisher
    namespace: edge
