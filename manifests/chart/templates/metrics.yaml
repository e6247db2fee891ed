{{- $sources := dict }}
{{- if .Values.operator.enabled }}
{{- $_ := set $sources "operator" (dict "port" 8080 "selector" (print "app: " (include "whereabouts.operator" .))) }}
{{- end }}
{{- if and .Values.agent.enabled .Values.agent.metricsPort }}
{{- $_ := set $sources "agent" (dict "port" .Values.agent.metricsPort "selector" (include "whereabouts.nodeSelectorLabels" .)) }}
{{- end }}
{{- range $component, $source := $sources }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "whereabouts.metadata" (list $ (include "whereabouts.suffixed" (list $ (print $component "-metrics")))) | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    {{- $source.selector | nindent 4 }}
  ports:
    - name: metrics
      port: {{ $source.port }}
      targetPort: metrics
{{- end }}
{{- if .Values.serviceMonitor.enabled }}
{{- $metadata := include "whereabouts.metadata" (list . (include "whereabouts.fullname" .)) | fromYaml }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge (dict "labels" (deepCopy (.Values.serviceMonitor.labels | default dict))) $metadata | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/part-of: whereabouts
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
