apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: l2vpns.netbox.dev
  # NetBox's own operator has a CRD of this name. The chart and doctor tell the two apart by this label.
  labels:
    app.kubernetes.io/part-of: whereabouts
spec:
  group: netbox.dev
  scope: Namespaced
  names:
    kind: L2VPN
    listKind: L2VPNList
    plural: l2vpns
    singular: l2vpn
    shortNames: [l2v]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Type, type: string, jsonPath: .spec.type }
        - { name: Identifier, type: integer, jsonPath: .spec.identifier }
        - { name: ID, type: integer, jsonPath: .status.id }
        - { name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status' }
        - { name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason' }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: An L2VPN that is kept in NetBox.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [type, identifier]
              x-kubernetes-validations:
                - rule: self.type == oldSelf.type
                  message: type is immutable
                - rule: self.identifier == oldSelf.identifier
                  message: identifier is immutable
                - rule: has(self.name) == has(oldSelf.name) && (!has(self.name) || self.name == oldSelf.name)
                  message: name is immutable
                - rule: has(self.tenant) == has(oldSelf.tenant) && (!has(self.tenant) || self.tenant == oldSelf.tenant)
                  message: tenant is immutable
              properties:
                type: { type: string, enum: [vxlan, vxlan-evpn] }
                name:
                  description: Its name in NetBox, if not that of this object.
                  type: string
                  minLength: 1
                  maxLength: 100
                identifier:
                  description: The VNI.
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
                id: { type: integer, format: int64, description: Its ID in NetBox. }
                slug: { type: string }
                url: { type: string, description: Its page in NetBox. }
                lastUpdated: { type: string, format: date-time, description: When it last changed in NetBox. }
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
