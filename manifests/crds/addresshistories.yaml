apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: addresshistories.whereabouts.cni.cncf.io
spec:
  group: whereabouts.cni.cncf.io
  scope: Namespaced
  names:
    kind: AddressHistory
    listKind: AddressHistoryList
    plural: addresshistories
    singular: addresshistory
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: From, type: string, jsonPath: '.spec.observed[0].from' }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          description: One part of the operator's log of who had which address. Read it with "whereaboutsctl history".
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [sequence, first, observed, events]
              properties:
                sequence: { type: integer, format: int64, description: Its place among the parts. }
                first: { type: integer, format: int64, description: The oldest part that it relies on. }
                completeSince:
                  description: From when on the parts name every owner. Absent when they are too small for that.
                  type: string
                  format: date-time
                observed:
                  description: When the operator was watching.
                  type: array
                  items:
                    type: object
                    required: [from, until]
                    properties:
                      from: { type: string, format: date-time }
                      until: { type: string, format: date-time }
                leaseNamespace:
                  description: Where the Lease says how long the last of those times has gone on.
                  type: string
                events: { type: string, description: 'A JSON list, compressed with gzip, in base64.' }
