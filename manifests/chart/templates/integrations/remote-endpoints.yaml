{{- define "whereabouts.remoteEndpointClusterRules" }}
- apiGroups: ['']
  resources: [services]
  verbs: [list, watch]
- apiGroups: ['']
  resources: [services/status]
  verbs: [patch]
{{- include "whereabouts.clusterIdRules" . }}
{{- end }}

{{- define "whereabouts.remoteEndpointRules" }}
- apiGroups: [epic.acnodal.io]
  resources: [remoteendpoints]
  verbs: [get, list, create, patch, delete]
{{- end }}

{{- $values := (include "whereabouts.integrations" . | fromYaml).remoteEndpoints }}
{{- if $values.enabled }}
{{ include "whereabouts.integrationGrant" (dict "root" . "name" "remote-endpoints" "clusterRules" (include "whereabouts.remoteEndpointClusterRules" .) "secret" $values.secretName) }}
{{- /* The objects are in this cluster only when no Secret names another. */}}
{{- if not $values.secretName }}
{{- $grant := dict "root" . "kind" "Role" "name" (include "whereabouts.suffixed" (list . "remote-endpoints")) "account" (include "whereabouts.operator" .) }}
{{- range include "whereabouts.grant" (set $grant "rules" (include "whereabouts.remoteEndpointRules" .)) | splitList "---\n" | compact }}
{{- $object := fromYaml . }}
{{- $_ := set $object.metadata "namespace" ($values.namespace | default $object.metadata.namespace) }}
---
{{ toYaml $object }}
{{- end }}
{{- if $values.installCRDs }}
{{ include "whereabouts.integrationCrd" (list . "remoteendpoints.yaml") }}
{{- end }}
{{- end }}
{{- end }}
