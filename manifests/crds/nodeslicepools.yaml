apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeslicepools.whereabouts.cni.cncf.io
spec:
  group: whereabouts.cni.cncf.io
  scope: Namespaced
  names:
    kind: NodeSlicePool
    listKind: NodeSlicePoolList
    plural: nodeslicepools
    singular: nodeslicepool
    shortNames: [nsp]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Range
          type: string
          jsonPath: .spec.range
        - name: SliceSize
          type: string
          jsonPath: .spec.sliceSize
        - name: Total
          type: integer
          jsonPath: .status.totalSlices
        - name: Assigned
          type: integer
          jsonPath: .status.assignedSlices
        - name: Free
          type: integer
          jsonPath: .status.freeSlices
        - name: Ready
          type: string
          jsonPath: '.status.conditions[?(@.type=="Ready")].status'
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: A range cut into equal slices, and the node that has each.
          type: object
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [range, sliceSize]
              properties:
                range:
                  description: The whole range, in CIDR notation.
                  type: string
                sliceSize:
                  description: The prefix length of a slice, with or without its slash.
                  type: string
            status:
              type: object
              properties:
                allocations:
                  description: The slices. One with an empty nodeName is free, as is one that is not listed.
                  type: array
                  items:
                    type: object
                    required: [nodeName, sliceRange]
                    properties:
                      nodeName: { type: string }
                      sliceRange: { type: string }
                totalSlices: { type: integer, format: int32, description: Slices in the range. }
                assignedSlices: { type: integer, format: int32, description: Slices that a node has. }
                freeSlices: { type: integer, format: int32, description: Total less assigned. }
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
