{{- /* Templates, since Helm never upgrades a chart's crds/. Kept on uninstall: they hold every allocation. */}}
{{- if .Values.crds.install }}
{{- /* npm drops the link, so its package has a copy. */}}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" | default (.Files.Glob "packed/definitions/*.yaml") }}
{{- $keep := dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
---
{{ merge ($.Files.Get $path | fromYaml) $keep | toYaml }}
{{- else }}
{{- fail "the chart's definitions/ link is missing: copy manifests/crds to manifests/chart/definitions" }}
{{- end }}
{{- end }}
