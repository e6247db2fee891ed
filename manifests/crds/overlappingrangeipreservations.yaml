apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: overlappingrangeipreservations.whereabouts.cni.cncf.io
spec:
  group: whereabouts.cni.cncf.io
  scope: Namespaced
  names:
    kind: OverlappingRangeIPReservation
    listKind: OverlappingRangeIPReservationList
    plural: overlappingrangeipreservations
    singular: overlappingrangeipreservation
    shortNames: [orip]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Address
          type: string
          jsonPath: '.metadata.annotations.whereabouts\.cni\.cncf\.io/address'
        - name: PodRef
          type: string
          jsonPath: .spec.podref
        - name: IfName
          type: string
          jsonPath: .spec.ifname
        - name: Node
          type: string
          jsonPath: '.metadata.annotations.whereabouts\.cni\.cncf\.io/node'
        - name: Pool
          type: string
          jsonPath: '.metadata.annotations.whereabouts\.cni\.cncf\.io/pool'
          priority: 1
        - name: ContainerID
          type: string
          jsonPath: .spec.containerid
          priority: 1
        - name: Ready
          type: string
          jsonPath: '.status.conditions[?(@.type=="Ready")].status'
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: One address in use. Its name keeps overlapping ranges from sharing the address.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              properties:
                podref:
                  description: The owner, as namespace/name.
                  type: string
                ifname:
                  description: The interface in the pod.
                  type: string
                containerid:
                  description: The ID in the pool entry for which this was written.
                  type: string
                poduid:
                  description: The pod's UID.
                  type: string
            status:
              type: object
              properties:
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
