{{- define "whereabouts.operatorRules" }}
# RBAC cannot limit `create` to a name.
- apiGroups: ['']
  resources: [secrets]
  verbs: [create]
- apiGroups: ['']
  resources: [secrets]
  resourceNames: [{{ include "whereabouts.suffixed" (list . "webhook-cert") }}]
  verbs: [get, update]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [whereabouts-controller.whereabouts.cni.cncf.io]
  verbs: [get, update]
- apiGroups: [whereabouts.cni.cncf.io]
  resources: [addresshistories]
  verbs: [get, list, create, update, delete]
{{- end }}

{{- define "whereabouts.operatorClusterRules" }}
- apiGroups: [whereabouts.cni.cncf.io]
  resources: [ippools]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [whereabouts.cni.cncf.io]
  resources: [overlappingrangeipreservations, nodeslicepools]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [whereabouts.cni.cncf.io]
  resources: [ippools/status, overlappingrangeipreservations/status]
  verbs: [patch]
- apiGroups: [whereabouts.cni.cncf.io]
  resources: [nodeslicepools/status, addresspools/status]
  verbs: [update]
# It patches only its finalizer.
- apiGroups: [whereabouts.cni.cncf.io]
  resources: [addresspools]
  verbs: [list, watch, patch]
- apiGroups: ['']
  resources: [pods]
  verbs: [get, list, watch]
- apiGroups: ['']
  resources: [nodes]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [get, list, watch]
- apiGroups: [k8s.cni.cncf.io]
  resources: [ipamclaims]
  verbs: [get, list, watch]
- apiGroups: [k8s.cni.cncf.io]
  resources: [network-attachment-definitions]
  verbs: [list, watch]
- apiGroups: ['']
  resources: [events]
  verbs: [create]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [{{ include "whereabouts.suffixed" (list . "webhooks") }}]
  verbs: [get, update]
{{- end }}

{{- if .Values.operator.enabled }}
{{- $name := include "whereabouts.operator" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "whereabouts.metadata" (list . $name) | nindent 2 }}
{{- $grant := dict "root" . "name" $name "account" $name }}
{{ include "whereabouts.grant" (merge (dict "kind" "Role" "rules" (include "whereabouts.operatorRules" .)) $grant) }}
{{ include "whereabouts.grant" (merge (dict "kind" "ClusterRole" "rules" (include "whereabouts.operatorClusterRules" .)) $grant) }}
{{- end }}
