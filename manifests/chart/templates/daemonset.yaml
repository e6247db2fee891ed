{{- $dirs := dict "cnibin" .Values.cniConf.binDir "cni-net-dir" .Values.cniConf.confDir }}
{{- with .Values.cniConf.stateDir }}{{ $_ := set $dirs "state" . }}{{ end }}
{{- $metricsPort := .Values.agent.enabled | ternary (int .Values.agent.metricsPort) 0 -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "whereabouts.metadata" (list . (include "whereabouts.fullname" .)) | nindent 2 }}
    app.kubernetes.io/component: node
spec:
  selector:
    matchLabels:
      {{- include "whereabouts.nodeSelectorLabels" . | nindent 6 }}
  # A pod that fails just after its first probe must not let the rollout go on.
  minReadySeconds: 5
  updateStrategy:
    type: {{ .Values.updateStrategy }}
    {{- if eq .Values.updateStrategy "RollingUpdate" }}
    {{- /* The token on the host dies with its pod, so the next pod starts first, unless both need one port. */}}
    rollingUpdate:
      maxSurge: {{ if $metricsPort }}0{{ else }}10%{{ end }}
      maxUnavailable: {{ if $metricsPort }}1{{ else }}0{{ end }}
    {{- end }}
  template:
    metadata:
      labels:
        {{- include "whereabouts.nodeSelectorLabels" . | nindent 8 }}
      annotations:
        {{- include "whereabouts.layouts" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      # Pod networking may itself be waiting for this plugin.
      hostNetwork: true
      serviceAccountName: {{ include "whereabouts.pluginAccount" . | quote }}
      {{- $pod := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- include "whereabouts.optionalFields" (set $pod "securityContext" .Values.podSecurityContext) | nindent 6 }}
      containers:
        - name: whereabouts
          {{- include "whereabouts.image" (list . dict) | nindent 10 }}
          command: [/install-cni]
          env:
            - name: NODENAME
              valueFrom:
                fieldRef:
                  apiVersion: v1
                  fieldPath: spec.nodeName
            - name: WHEREABOUTS_NAMESPACE
              valueFrom:
                fieldRef:
                  apiVersion: v1
                  fieldPath: metadata.namespace
            - name: CNI_BIN_DIR
              value: {{ print "/host" .Values.cniConf.binDir | quote }}
            - name: CNI_CONF_DIR
              value: {{ print "/host" .Values.cniConf.confDir | quote }}
            {{- /* Always set: otherwise the flat file keeps an earlier state_dir, which the agent cannot see. */}}
            {{- $stateDir := .Values.cniConf.stateDir | default (print .Values.cniConf.confDir "/whereabouts.d/attachments") }}
            - name: WHEREABOUTS_STATE_DIR
              value: {{ print "/host" $stateDir | quote }}
            {{- with .Values.layout }}
            - name: WHEREABOUTS_LAYOUT
              value: {{ . }}
            {{- end }}
            {{- if not .Values.agent.enabled }}
            - name: WHEREABOUTS_AGENT
              value: 'false'
            {{- end }}
            {{- if $metricsPort }}
            - name: WHEREABOUTS_METRICS_ADDRESS
              value: ':{{ $metricsPort }}'
          ports:
            - name: metrics
              containerPort: {{ $metricsPort }}
            {{- end }}
          startupProbe:
            exec: &check
              command: [/install-cni, check]
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 90
          livenessProbe:
            exec: *check
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            exec:
              command: [/install-cni, check, --ready]
            periodSeconds: 30
            timeoutSeconds: 25
            failureThreshold: 2
          securityContext:
            {{- include "whereabouts.securityContext" (.Values.securityContext | default dict) | nindent 12 }}
          resources:
            {{- include "whereabouts.resources" (dict "field" "resources" "resources" .Values.resources "leastMi" 160 "advice" "256Mi") | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            {{- range $name, $dir := $dirs }}
            - name: {{ $name }}
              mountPath: {{ print "/host" $dir | quote }}
            {{- end }}
      volumes:
        {{- range $name, $dir := $dirs }}
        - name: {{ $name }}
          hostPath:
            path: {{ $dir | quote }}
            type: DirectoryOrCreate
        {{- end }}
