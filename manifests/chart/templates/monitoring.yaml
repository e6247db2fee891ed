{{- define "whereabouts.monitoringFile" -}}
{{- $missing := "the chart's monitoring/ link is missing: copy manifests/monitoring to manifests/chart/monitoring" }}
{{- $files := (first .).Files }}
{{- $files.Get (print "monitoring/" (last .)) | default ($files.Get (print "packed/monitoring/" (last .))) | required $missing }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- $metadata := include "whereabouts.metadata" (list . (include "whereabouts.fullname" .)) | fromYaml }}
{{- $groups := list }}
{{- range (include "whereabouts.monitoringFile" (list . "alerts.yaml") | fromYaml).groups }}
{{- if or $.Values.operator.enabled (ne .name "whereabouts-operator") }}
{{- $groups = append $groups . }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge (dict "labels" (deepCopy (.Values.prometheusRule.labels | default dict))) $metadata | toYaml | nindent 2 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
{{- $metadata := include "whereabouts.metadata" (list . (include "whereabouts.suffixed" (list . "dashboard"))) | fromYaml }}
{{- $own := dict "labels" (deepCopy (.Values.dashboard.labels | default dict)) "namespace" .Values.dashboard.namespace }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge $own $metadata | toYaml | nindent 2 }}
data:
  whereabouts.json: {{ include "whereabouts.monitoringFile" (list . "dashboard.json") | toJson }}
{{- end }}
