{{/* Names and selectors equal those of the Go charts, because a selector cannot change in an upgrade. */}}
{{- define "whereabouts.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "whereabouts.fullname" -}}
{{- $name := include "whereabouts.name" . }}
{{- $derived := contains $name .Release.Name | ternary .Release.Name (print .Release.Name "-" $name) }}
{{- .Values.fullnameOverride | default $derived | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* (list $ "suffix"): the full name with a suffix, short enough for a Service or a label. */}}
{{- define "whereabouts.suffixed" -}}
{{- $suffix := last . }}
{{- include "whereabouts.fullname" (first .) | trunc (sub 62 (len $suffix) | int) | trimSuffix "-" }}-{{ $suffix }}
{{- end }}

{{- define "whereabouts.operator" -}}
{{ include "whereabouts.suffixed" (list . "operator") }}
{{- end }}

{{- define "whereabouts.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{- define "whereabouts.pluginAccount" -}}
{{ .Values.serviceAccount.name | default (include "whereabouts.fullname" .) }}
{{- end }}

{{- define "whereabouts.nodeSelectorLabels" -}}
name: whereabouts
app: {{ include "whereabouts.name" . | quote }}
app.kubernetes.io/name: {{ include "whereabouts.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "whereabouts.labels" -}}
app.kubernetes.io/part-of: whereabouts
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ print .Chart.Name "-" .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* (list $ name): the body of a namespaced object's metadata, ending inside its labels. */}}
{{- define "whereabouts.metadata" -}}
name: {{ last . | quote }}
namespace: {{ include "whereabouts.namespace" (first .) | quote }}
labels:
  {{- include "whereabouts.labels" (first .) | nindent 2 }}
{{- end }}
