apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: l2vpnclaims.netbox.dev
  # NetBox's own operator has a CRD of this name. The chart and doctor tell the two apart by this label.
  labels:
    app.kubernetes.io/part-of: whereabouts
spec:
  group: netbox.dev
  scope: Namespaced
  names:
    kind: L2VPNClaim
    listKind: L2VPNClaimList
    plural: l2vpnclaims
    singular: l2vpnclaim
    shortNames: [l2vc]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Type, type: string, jsonPath: .spec.type }
        - { name: Identifier, type: integer, jsonPath: .status.identifier }
        - { name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status' }
        - { name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason' }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: A claim on a VXLAN identifier in NetBox, either an exact one or the first free one of a range.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [type]
              x-kubernetes-validations:
                - rule: has(self.identifier) != has(self.identifierRangeStart) && has(self.identifierRangeStart) == has(self.identifierRangeEnd)
                  message: set either identifier, or both identifierRangeStart and identifierRangeEnd
                - rule: '!has(self.identifierRangeStart) || !has(self.identifierRangeEnd) || self.identifierRangeStart <= self.identifierRangeEnd'
                  message: identifierRangeStart must not be above identifierRangeEnd
                - rule: self.type == oldSelf.type
                  message: type is immutable
                - rule: has(self.identifier) == has(oldSelf.identifier) && (!has(self.identifier) || self.identifier == oldSelf.identifier)
                  message: identifier is immutable
                - rule: has(self.identifierRangeStart) == has(oldSelf.identifierRangeStart) && (!has(self.identifierRangeStart) || self.identifierRangeStart == oldSelf.identifierRangeStart)
                  message: identifierRangeStart is immutable
                - rule: has(self.identifierRangeEnd) == has(oldSelf.identifierRangeEnd) && (!has(self.identifierRangeEnd) || self.identifierRangeEnd == oldSelf.identifierRangeEnd)
                  message: identifierRangeEnd is immutable
                - rule: has(self.tenant) == has(oldSelf.tenant) && (!has(self.tenant) || self.tenant == oldSelf.tenant)
                  message: tenant is immutable
              properties:
                type: { type: string, enum: [vxlan, vxlan-evpn] }
                identifier:
                  description: The exact VNI to take.
                  type: integer
                  format: int64
                  minimum: 4000
                  maximum: 16777215
                identifierRangeStart:
                  description: The lowest VNI to take.
                  type: integer
                  format: int64
                  minimum: 4000
                  maximum: 16777215
                identifierRangeEnd:
                  description: The highest VNI to take.
                  type: integer
                  format: int64
                  minimum: 4000
                  maximum: 16777215
                tenant: { type: string, maxLength: 100, description: The name of a tenant in NetBox. }
                description: { type: string, description: NetBox keeps the first 200 characters. }
                comments: { type: string }
                customFields:
                  description: Values for custom fields of the type text, which must exist in NetBox.
                  type: object
                  additionalProperties: { type: string }
                preserveInNetbox:
                  { type: boolean, description: Keep it in NetBox when this object is deleted. }
            status:
              type: object
              properties:
                identifier:
                  { type: integer, format: int64, description: The VNI. It never changes once it is set. }
                l2VPNName: { type: string, description: The L2VPN that this claim owns. }
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: { type: string }
                      status: { type: string, enum: ['True', 'False', Unknown] }
                      reason: { type: string }
                      message: { type: string }
                      lastTransitionTime: { type: string, format: date-time }
                      observedGeneration: { type: integer, format: int64 }
