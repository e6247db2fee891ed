apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ippools.whereabouts.cni.cncf.io
spec:
  group: whereabouts.cni.cncf.io
  scope: Namespaced
  names:
    kind: IPPool
    listKind: IPPoolList
    plural: ippools
    singular: ippool
    shortNames: [ipp]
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
        - name: Total
          type: integer
          jsonPath: .status.totalIPs
        - name: Used
          type: integer
          jsonPath: .status.usedIPs
        - name: Free
          type: integer
          jsonPath: .status.freeIPs
        - name: Ready
          type: string
          jsonPath: '.status.conditions[?(@.type=="Ready")].status'
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: The addresses in use in one subnet of one network.
          type: object
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [range, allocations]
              properties:
                range:
                  description: The subnet, in CIDR notation.
                  type: string
                allocations:
                  description: One entry for each address, keyed by its decimal offset from the address in range.
                  type: object
                  additionalProperties:
                    type: object
                    required: [id]
                    properties:
                      id:
                        description: The container ID, or "hold:..." for an address that is kept without a sandbox.
                        type: string
                      podref:
                        description: The owner, as namespace/name.
                        type: string
                      ifname:
                        description: The interface in the pod.
                        type: string
                enable_l3:
                  description: Whether the status counts the first and last address as usable.
                  type: boolean
            status:
              type: object
              properties:
                firstIP: { type: string, description: The first usable address. }
                lastIP: { type: string, description: The last usable address. }
                totalIPs: { type: integer, format: int32, description: What its networks can hand out. }
                usedIPs: { type: integer, format: int32, description: Entries that are not resting. }
                freeIPs: { type: integer, format: int32, description: What can still be handed out. }
                orphanedIPs: { type: integer, format: int32, description: Entries whose owner is gone. }
                pendingPods: { type: integer, format: int32, description: Entries of pods still starting. }
                overlappingReservations:
                  { type: integer, format: int32, description: Entries with a reservation. }
                allocatedIPs:
                  description: The lowest entries, as addresses. The list is capped.
                  type: array
                  items:
                    type: object
                    required: [ip, podRef]
                    properties:
                      ip: { type: string }
                      podRef: { type: string }
                      ifName: { type: string }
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
