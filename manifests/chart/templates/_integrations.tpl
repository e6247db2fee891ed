{{/* The integrations' values as YAML. --reuse-values from release 0.1 brings no defaults for them. */}}
{{- define "whereabouts.integrations" -}}
{{- $defaults := dict "services" dict "loadBalancers" dict "remoteEndpoints" (dict "installCRDs" true) "l2vpn" (dict "installCRDs" true) }}
{{- $_ := set $defaults "netbox" (dict "secretName" "whereabouts-netbox") }}
{{- $_ = set $defaults "openstack" (dict "secretName" "whereabouts-openstack") }}
{{- mergeOverwrite $defaults (.Values.integrations | default dict) | toYaml }}
{{- end }}

{{/* The operator's arguments for them, as a YAML list. Empty when all are off. */}}
{{- define "whereabouts.integrationArgs" -}}
{{- $all := include "whereabouts.integrations" . | fromYaml }}
{{- $names := list }}
{{- range $key, $name := dict "services" "services" "loadBalancers" "load-balancers" "remoteEndpoints" "remote-endpoints" "netbox" "netbox" "l2vpn" "l2vpn" "openstack" "openstack" }}
{{- if (get $all $key).enabled }}{{ $names = append $names $name }}{{ end }}
{{- end }}
{{- $flags := dict "enable" (join "," $names) "cluster-id" $all.clusterID }}
{{- if $all.loadBalancers.enabled }}{{ $_ := set $flags "load-balancer-announcer" $all.loadBalancers.announcer }}{{ end }}
{{- if $all.remoteEndpoints.enabled }}
{{- $_ := set $flags "remote-endpoints-secret" $all.remoteEndpoints.secretName }}
{{- $_ = set $flags "remote-endpoints-namespace" $all.remoteEndpoints.namespace }}
{{- end }}
{{- if or $all.netbox.enabled $all.l2vpn.enabled }}{{ $_ := set $flags "netbox-secret" $all.netbox.secretName }}{{ end }}
{{- if $all.openstack.enabled }}
{{- $_ := set $flags "openstack-secret" $all.openstack.secretName }}
{{- $_ = set $flags "openstack-cloud" $all.openstack.cloud }}
{{- end }}
{{- if $names }}
{{- if not .Values.operator.enabled }}
{{- fail (print "the integrations (" (join ", " $names) ") run in the operator: set operator.enabled to true") }}
{{- end }}
{{- range $flag, $value := $flags }}
{{- if $value }}
- {{ print "--" $flag "=" $value | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* (dict "root" "name" "clusterRules" ["secret"]): gives the operator one integration's permissions. */}}
{{- define "whereabouts.integrationGrant" -}}
{{- $_ := include "whereabouts.integrationArgs" .root }}
{{- $grant := dict "root" .root "name" (include "whereabouts.suffixed" (list .root .name)) "account" (include "whereabouts.operator" .root) }}
{{ include "whereabouts.grant" (merge (dict "kind" "ClusterRole" "rules" .clusterRules) $grant) }}
{{- with .secret }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list .) "verbs" (list "get") }}
{{ include "whereabouts.grant" (merge (dict "kind" "Role" "rules" (toYaml (list $rule))) $grant) }}
{{- end }}
{{- end }}

{{/* Rules for an integration that marks objects with the cluster's ID. */}}
{{- define "whereabouts.clusterIdRules" }}
- apiGroups: ['']
  resources: [namespaces]
  resourceNames: [kube-system]
  verbs: [get]
{{- end }}

{{/* Rules for an integration that reports on AddressPools. */}}
{{- define "whereabouts.poolMirrorRules" }}
- apiGroups: [whereabouts.cni.cncf.io]
  resources: [addresspools]
  verbs: [get]
{{- end }}

{{/* (list $ "file"): a CRD of manifests/crds/integrations, kept on uninstall. One that is another's is left out. */}}
{{- define "whereabouts.integrationCrd" -}}
{{- $root := first . }}
{{- $path := print "definitions/integrations/" (last .) }}
{{- $crd := $root.Files.Get $path | default ($root.Files.Get (print "packed/" $path)) | required (print "the chart lacks " $path) | fromYaml }}
{{- $found := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $crd.metadata.name }}
{{- if or (not $found) (eq (dig "metadata" "labels" "app.kubernetes.io/part-of" "" $found) "whereabouts") }}
{{- $marks := dict "annotations" (dict "helm.sh/resource-policy" "keep") "labels" (dict "app.kubernetes.io/part-of" "whereabouts") }}
---
{{ merge $crd (dict "metadata" $marks) | toYaml }}
{{- end }}
{{- end }}
