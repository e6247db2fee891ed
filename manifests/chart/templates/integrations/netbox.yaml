{{- $values := (include "whereabouts.integrations" . | fromYaml).netbox }}
{{- if $values.enabled }}
{{- $rules := print (include "whereabouts.clusterIdRules" .) (include "whereabouts.poolMirrorRules" .) }}
{{ include "whereabouts.integrationGrant" (dict "root" . "name" "netbox" "clusterRules" $rules "secret" $values.secretName) }}
{{- end }}
