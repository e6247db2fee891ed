{{- /* (list "old" "oldObject"): variables for one side of a request. All are empty where it has no object. */}}
{{- define "whereabouts.recordVariables" }}
{{- $side := first . }}
{{- $object := last . }}
- name: {{ $side }}Metadata
  expression: '{{ $object }} == null ? dyn({}) : dyn({{ $object }}.metadata)'
- name: {{ $side }}Annotations
  expression: variables.{{ $side }}Metadata.?annotations.orValue({})
- name: {{ $side }}Node
  expression: variables.{{ $side }}Annotations[?'whereabouts.cni.cncf.io/node'].orValue('')
- name: {{ $side }}Id
  expression: "{{ $object }} == null ? '' : {{ $object }}.spec.?containerid.orValue('')"
- name: {{ $side }}Owner
  expression: "{{ $object }} == null ? '' : {{ $object }}.spec.?podref.orValue('')"
# A sandbox has it, in the address layout.
- name: {{ $side }}IsAttached
  expression: >-
    variables.{{ $side }}Id.startsWith('hold:address:') && !variables.{{ $side }}Id.startsWith('hold:address:hold:')
# Any hold but those that nodes make: a Service's, or one that a later release brings.
- name: {{ $side }}IsOperators
  expression: >-
    variables.{{ $side }}Id.startsWith('hold:') && !variables.{{ $side }}IsAttached &&
    !variables.{{ $side }}Id.matches('^(hold:address:)?hold:(sticky|claim|retain|rest):')
{{- end }}

{{- /* --reuse-values from release 0.1 brings no default. */}}
{{- if (.Values.nodeRestriction | default dict).enabled }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- fail (print "nodeRestriction.enabled needs Kubernetes 1.30 or later, whose tokens name their node, but this is " .Capabilities.KubeVersion.Version ": upgrade the cluster, or turn it off (for helm template, pass --kube-version)") }}
{{- end }}
{{- $name := include "whereabouts.suffixed" (list . "node-restriction") }}
{{- $user := print "system:serviceaccount:" (include "whereabouts.namespace" .) ":" (include "whereabouts.pluginAccount" .) -}}
# docs/reference/security.md says what this covers, and what it does not.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "whereabouts.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [whereabouts.cni.cncf.io]
        apiVersions: ['*']
        operations: [CREATE, UPDATE, DELETE]
        resources: [overlappingrangeipreservations]
  matchConditions:
    - name: plugin-account
      expression: {{ print "request.userInfo.username == " (quote $user) | quote }}
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
    {{- include "whereabouts.recordVariables" (list "old" "oldObject") | trim | nindent 4 }}
    {{- include "whereabouts.recordVariables" (list "new" "object") | trim | nindent 4 }}
    - name: newLabel
      expression: variables.newMetadata.?labels[?'whereabouts.cni.cncf.io/node'].orValue('')
    # Nobody relies on it yet, and a rival ADD must be able to remove it.
    - name: oldIsProvisional
      expression: "'whereabouts.cni.cncf.io/provisional-for' in variables.oldAnnotations"
    - name: keepsOwner
      expression: >-
        request.operation == 'UPDATE' && variables.newNode == variables.oldNode &&
        variables.newOwner == variables.oldOwner
    # Any node that meets a migration's mark clears it, which can move the address to the IPPool layout.
    - name: settles
      expression: variables.keepsOwner && 'whereabouts.cni.cncf.io/migrating' in variables.oldAnnotations
  # The first that fails gives the message.
  validations:
    - expression: variables.node != ''
      reason: Forbidden
      message: >-
        the token names no node: use the kubeconfig that the installer writes on this node
    - expression: >-
        !variables.oldIsOperators && !variables.newIsOperators && !variables.newOwner.contains('/service:')
      reason: Forbidden
      message: only the operator writes the records of Services, and of owners that nodes do not know
    - expression: >-
        !variables.oldIsAttached || variables.oldNode in ['', variables.node] ||
        variables.oldIsProvisional || variables.settles
      reason: Forbidden
      messageExpression: >-
        'the address is still attached on node ' + variables.oldNode + ' and this is node ' + variables.node +
        ': try again once that node has had its DEL, or the pod there is gone and the operator has noticed'
    # A record that every node may change can keep another node's name, but never gains one.
    - expression: >-
        request.operation == 'DELETE' || variables.newNode == variables.node ||
        (variables.newNode == '' && !variables.newIsAttached) || variables.settles ||
        (variables.keepsOwner && variables.newId == variables.oldId && !variables.oldIsProvisional)
      reason: Forbidden
      messageExpression: >-
        'the record names node "' + variables.newNode + '" but the token is that of node ' + variables.node +
        ': correct NODENAME, or the file nodename beside the kubeconfig'
    # A name too long for a label is stored as a digest, which a policy cannot compute.
    - expression: >-
        variables.newLabel in ['', variables.newNode] ||
        (size(variables.newNode) > 63 && variables.newLabel.matches('^[0-9a-f]{24}$'))
      reason: Forbidden
      message: the record's node label differs from its node annotation
    - expression: "!('whereabouts.cni.cncf.io/migrating' in variables.newAnnotations)"
      reason: Forbidden
      message: a node may not mark a record as migrating
    # They would outlast a takeover, and then block the next owner's DEL or have its record collected as garbage.
    - expression: >-
        request.operation == 'DELETE' || ['finalizers', 'ownerReferences'].all(field,
        variables.newMetadata[?field].orValue([]) == variables.oldMetadata[?field].orValue([]))
      reason: Forbidden
      message: a node may not change a record's finalizers or owner references
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "whereabouts.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny, Audit]
{{- end }}
