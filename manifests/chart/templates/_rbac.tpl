{{/* (dict "root" "kind" "name" "account" "rules"): a Role or ClusterRole and its binding. */}}
{{- define "whereabouts.grant" -}}
{{- $metadata := include "whereabouts.metadata" (list .root .name) | fromYaml }}
{{- if eq .kind "ClusterRole" }}{{ $metadata = omit $metadata "namespace" }}{{ end -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ .account | quote }}
    namespace: {{ include "whereabouts.namespace" .root | quote }}
{{- end }}
