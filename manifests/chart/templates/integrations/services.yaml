{{- define "whereabouts.serviceRules" }}
- apiGroups: ['']
  resources: [services]
  verbs: [list, watch]
- apiGroups: ['']
  resources: [services/status]
  verbs: [patch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [get, list, watch, create, update, delete]
{{- end }}

{{- if (include "whereabouts.integrations" . | fromYaml).services.enabled }}
{{ include "whereabouts.integrationGrant" (dict "root" . "name" "services" "clusterRules" (include "whereabouts.serviceRules" .)) }}
{{- end }}
