{{- define "whereabouts.openstackRules" }}
{{- include "whereabouts.clusterIdRules" . }}
{{- include "whereabouts.poolMirrorRules" . }}
{{- include "whereabouts.balancerAddressRules" . }}
# For the readiness gate.
- apiGroups: ['']
  resources: [pods/status]
  verbs: [patch]
{{- end }}

{{- $openstack := (include "whereabouts.integrations" . | fromYaml).openstack }}
{{- if $openstack.enabled }}
{{ include "whereabouts.integrationGrant" (dict "root" . "name" "openstack" "clusterRules" (include "whereabouts.openstackRules" .) "secret" $openstack.secretName) }}
{{- end }}
