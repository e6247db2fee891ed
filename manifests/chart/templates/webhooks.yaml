{{- if .Values.operator.enabled }}
{{- $namespace := include "whereabouts.namespace" . }}
{{- $service := include "whereabouts.suffixed" (list . "webhook") }}
{{- $operator := include "whereabouts.operator" . }}
{{- $accounts := print "system:serviceaccount:" $namespace ":" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "whereabouts.metadata" (list . $service) | nindent 2 }}
spec:
  selector:
    app: {{ $operator }}
  ports:
    - name: webhook
      port: 443
      targetPort: 9443
---
# The operator fills in each caBundle.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "whereabouts.suffixed" (list . "webhooks") }}
  labels:
    {{- include "whereabouts.labels" . | nindent 4 }}
webhooks:
  {{- range list "ippool" "nodeslicepool" "overlappingrangeipreservation" "addresspool" }}
  - name: v{{ . }}.whereabouts.cni.cncf.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ $.Values.webhook.failurePolicy }}
    timeoutSeconds: 5
    clientConfig:
      service:
        name: {{ $service }}
        namespace: {{ $namespace | quote }}
        path: /validate-whereabouts-cni-cncf-io-v1alpha1-{{ . }}
    rules:
      - apiGroups: [whereabouts.cni.cncf.io]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: [{{ . }}s]
    # No pod waits for the operator to get its address.
    matchConditions:
      - name: bypass-cni-plugin
        expression: >-
          !(request.userInfo.username in ['{{ $accounts }}{{ include "whereabouts.pluginAccount" $ }}',
          '{{ $accounts }}{{ $operator }}'])
  {{- end }}
  - name: vnetworkattachmentdefinition.whereabouts.cni.cncf.io
    admissionReviewVersions: [v1]
    sideEffects: None
    # It only warns, so its absence must not refuse anything either.
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        name: {{ $service }}
        namespace: {{ $namespace | quote }}
        path: /validate-k8s-cni-cncf-io-v1-networkattachmentdefinition
    rules:
      - apiGroups: [k8s.cni.cncf.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [network-attachment-definitions]
{{- end }}
