{{- if .Values.operator.enabled }}
{{- $operator := .Values.operator }}
{{- $name := include "whereabouts.operator" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "whereabouts.metadata" (list . $name) | nindent 2 }}
    app.kubernetes.io/component: operator
spec:
  replicas: {{ $operator.replicas }}
  selector:
    matchLabels:
      app: {{ $name }}
  {{- if $operator.hostNetwork }}
  # An extra replica may find its ports taken on every node.
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  {{- end }}
  template:
    metadata:
      labels:
        app: {{ $name }}
        control-plane: {{ $operator.controlPlaneLabel | quote }}
      annotations:
        {{- include "whereabouts.layouts" . | nindent 8 }}
      {{- with $operator.podAnnotations }}
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- $pod := pick $operator "hostNetwork" "affinity" "priorityClassName" }}
      {{- $_ := set $pod "imagePullSecrets" .Values.imagePullSecrets }}
      {{- $_ = set $pod "nodeSelector" ($operator.nodeSelector | default .Values.nodeSelector) }}
      {{- /* The node pods' default also tolerates a cordoned or unreachable node. Helm cannot tell a default from a
      value that was set, least of all with --reuse-values, so it is known by its content. */}}
      {{- $inherited := .Values.tolerations }}
      {{- if eq (toJson $inherited) (toJson (list (dict "operator" "Exists" "effect" "NoSchedule"))) }}
      {{- $inherited = list }}
      {{- range list "control-plane" "master" }}
      {{- $inherited = append $inherited (dict "key" (print "node-role.kubernetes.io/" .) "operator" "Exists" "effect" "NoSchedule") }}
      {{- end }}
      {{- end }}
      {{- $_ = set $pod "tolerations" ($operator.tolerations | default $inherited) }}
      {{- include "whereabouts.optionalFields" $pod | nindent 6 }}
      topologySpreadConstraints:
        {{- with $operator.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app: {{ $name }}
          # Counting the pods that a rollout replaces could leave every new one on the same node.
          matchLabelKeys: [pod-template-hash]
        {{- end }}
      containers:
        - name: controller
          {{- include "whereabouts.image" (list . $operator.image) | nindent 10 }}
          command: [/whereabouts-operator]
          args:
            - controller
            - --namespace={{ include "whereabouts.namespace" . }}
            - --log-level={{ $operator.logLevel }}
            - --webhook-service-name={{ include "whereabouts.suffixed" (list . "webhook") }}
            - --webhook-secret-name={{ include "whereabouts.suffixed" (list . "webhook-cert") }}
            - --webhook-config-name={{ include "whereabouts.suffixed" (list . "webhooks") }}
            {{- with .Values.layout }}
            - --default-layout={{ . }}
            {{- end }}
            {{- /* The default is left out, so that an operator image of release 0.1 still starts. */}}
            {{- if and (hasKey $operator "historySizeMiB") (ne (int $operator.historySizeMiB) 16) }}
            - --history-size={{ int $operator.historySizeMiB }}
            {{- end }}
            {{- with $operator.serviceCIDRs }}
            - {{ print "--service-cidr=" (join "," .) | quote }}
            {{- end }}
            {{- with include "whereabouts.integrationArgs" . }}
            {{- trim . | nindent 12 }}
            {{- end }}
            {{- range $operator.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: 8080
            - name: healthz
              containerPort: 8081
            - name: webhook
              containerPort: 9443
          startupProbe:
            httpGet: &alive
              path: /healthz
              port: healthz
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: *alive
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: healthz
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            {{- include "whereabouts.securityContext" ($operator.securityContext | default dict) | nindent 12 }}
          resources:
            {{- include "whereabouts.resources" (dict "field" "operator.resources" "resources" $operator.resources "leastMi" 128 "advice" "384Mi") | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "whereabouts.metadata" (list . $name) | nindent 2 }}
spec:
  # Not minAvailable, which would block every node drain when there is one replica.
  maxUnavailable: 1
  selector:
    matchLabels:
      app: {{ $name }}
{{- end }}
