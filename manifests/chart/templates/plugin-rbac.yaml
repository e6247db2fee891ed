{{- define "whereabouts.pluginRules" }}
- apiGroups: [whereabouts.cni.cncf.io]
  resources: [ippools]
  verbs: [get, list, create, patch]
- apiGroups: [whereabouts.cni.cncf.io]
  resources: [overlappingrangeipreservations]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [whereabouts.cni.cncf.io]
  resources: [nodeslicepools]
  verbs: [get]
{{- if .Values.rbac.goPlugins }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
{{- end }}
{{- end }}

{{- define "whereabouts.pluginClusterRules" }}
- apiGroups: ['']
  resources: [pods]
  verbs: [get]
# For AddressPools and their selectors. An agent watches these only once a network names a pool.
- apiGroups: ['']
  resources: [nodes, namespaces]
  verbs: [get, list, watch]
- apiGroups: [whereabouts.cni.cncf.io]
  resources: [addresspools]
  verbs: [get, list, watch]
{{- if .Values.rbac.watchPods }}
- apiGroups: ['']
  resources: [pods]
  verbs: [list, watch]
{{- end }}
- apiGroups: [k8s.cni.cncf.io]
  resources: [ipamclaims]
  verbs: [get]
- apiGroups: [k8s.cni.cncf.io]
  resources: [ipamclaims/status]
  verbs: [update]
{{- end }}

{{- $account := include "whereabouts.pluginAccount" . }}
{{- if .Values.serviceAccount.create -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "whereabouts.metadata" (list . $account) | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- else if not .Values.serviceAccount.name }}
{{- fail "serviceAccount.create is false: set serviceAccount.name to the account that the plugin is to use" }}
{{- end }}
{{- $grant := dict "root" . "name" (include "whereabouts.suffixed" (list . "cni")) "account" $account }}
{{ include "whereabouts.grant" (merge (dict "kind" "Role" "rules" (include "whereabouts.pluginRules" .)) $grant) }}
{{ include "whereabouts.grant" (merge (dict "kind" "ClusterRole" "rules" (include "whereabouts.pluginClusterRules" .)) $grant) }}
