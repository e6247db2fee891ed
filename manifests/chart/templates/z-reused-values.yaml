{{- /* Helm renders the last file first, so this speaks before any template meets a missing value. */}}
{{- if not .Values.agent }}
{{- fail "this chart's default values are missing, as when --reuse-values follows a Go chart: pass your own values with -f, or use --reset-then-reuse-values" }}
{{- end }}
