{{- define "whereabouts.balancerAddressRules" }}
- apiGroups: ['']
  resources: [services]
  verbs: [get, list, watch, patch]
- apiGroups: ['']
  resources: [services/status]
  verbs: [patch]
# For a pool's namespaceSelector.
- apiGroups: ['']
  resources: [namespaces]
  verbs: [get]
- apiGroups: [whereabouts.cni.cncf.io]
  resources: [addresspools]
  verbs: [get]
{{- end }}

{{- if (include "whereabouts.integrations" . | fromYaml).loadBalancers.enabled }}
{{ include "whereabouts.integrationGrant" (dict "root" . "name" "load-balancers" "clusterRules" (include "whereabouts.balancerAddressRules" .)) }}
{{- end }}
