{{- define "whereabouts.l2vpnRules" }}
{{- include "whereabouts.clusterIdRules" . }}
- apiGroups: [netbox.dev]
  resources: [l2vpns]
  verbs: [get, list, watch, create, update, patch, delete]
# It patches only its finalizer.
- apiGroups: [netbox.dev]
  resources: [l2vpnclaims]
  verbs: [get, list, watch, patch]
- apiGroups: [netbox.dev]
  resources: [l2vpns/status, l2vpnclaims/status]
  verbs: [patch]
{{- end }}

{{- $all := include "whereabouts.integrations" . | fromYaml }}
{{- if $all.l2vpn.enabled }}
{{ include "whereabouts.integrationGrant" (dict "root" . "name" "l2vpn" "clusterRules" (include "whereabouts.l2vpnRules" .) "secret" $all.netbox.secretName) }}
{{- if $all.l2vpn.installCRDs }}
{{ include "whereabouts.integrationCrd" (list . "l2vpns.yaml") }}
{{ include "whereabouts.integrationCrd" (list . "l2vpnclaims.yaml") }}
{{- end }}
{{- end }}
