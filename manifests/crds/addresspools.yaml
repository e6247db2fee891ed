apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: addresspools.whereabouts.cni.cncf.io
spec:
  group: whereabouts.cni.cncf.io
  scope: Cluster
  names:
    kind: AddressPool
    listKind: AddressPoolList
    plural: addresspools
    singular: addresspool
    shortNames: [apool]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Ranges, type: string, jsonPath: .status.ranges }
        - { name: Used, type: integer, jsonPath: .status.used }
        - { name: Free, type: integer, jsonPath: .status.free }
        - { name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status' }
        - { name: Network, type: string, jsonPath: .spec.networkName, priority: 1 }
        - { name: Draining, type: boolean, jsonPath: .spec.draining, priority: 1 }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        # The rules do without CEL's IP functions, which Kubernetes 1.28 lacks. The webhook compares addresses.
        openAPIV3Schema:
          description: Ranges of addresses that networks use by name, and who may have them.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [ranges]
              x-kubernetes-validations:
                - rule: "(has(self.networkName) ? self.networkName : '') == (has(oldSelf.networkName) ? oldSelf.networkName : '')"
                  message: networkName cannot be changed (make a new pool, and drain this one)
              properties:
                networkName:
                  description: The address space, as network_name in an ipam block. It cannot be changed.
                  type: string
                  maxLength: 253
                  pattern: '^(\S(.*\S)?)?$'
                ranges:
                  description: A pod gets one address for each family, from the first range that has room.
                  type: array
                  minItems: 1
                  maxItems: 256
                  items:
                    type: object
                    required: [cidr]
                    x-kubernetes-validations:
                      - rule: "!has(self.start) || self.start.contains(':') == self.cidr.contains(':')"
                        message: start must be of the family of cidr
                      - rule: "!has(self.end) || self.end.contains(':') == self.cidr.contains(':')"
                        message: end must be of the family of cidr
                      - rule: "!has(self.gateway) || self.gateway.contains(':') == self.cidr.contains(':')"
                        message: gateway must be of the family of cidr
                    properties:
                      cidr:
                        description: The subnet. Pods get its prefix length.
                        type: string
                        format: cidr
                        maxLength: 49
                      start:
                        description: The first address to give. By default, the subnet's first usable one.
                        type: string
                        maxLength: 45
                        anyOf: [{ format: ipv4 }, { format: ipv6 }]
                      end:
                        description: The last address to give. By default, the subnet's last usable one.
                        type: string
                        maxLength: 45
                        anyOf: [{ format: ipv4 }, { format: ipv6 }]
                      exclude:
                        description: Addresses, subnets and spans (A-B) that are not given.
                        type: array
                        maxItems: 1024
                        items:
                          type: string
                          maxLength: 95
                          anyOf:
                            - format: ipv4
                            - format: ipv6
                            - format: cidr
                            - pattern: '^[0-9a-fA-F:.]+-[0-9a-fA-F:.]+$'
                      gateway:
                        description: Passed on with each address of this range, and never given to a pod.
                        type: string
                        maxLength: 45
                        anyOf: [{ format: ipv4 }, { format: ipv6 }]
                      routes:
                        description: Added to the network's routes for a pod with an address of this range.
                        type: array
                        maxItems: 256
                        items:
                          type: object
                          required: [dst]
                          properties:
                            dst: { type: string, format: cidr, maxLength: 49 }
                            gw: { type: string, maxLength: 45, anyOf: [{ format: ipv4 }, { format: ipv6 }] }
                            mtu: { type: integer, format: int32, minimum: 0 }
                            advmss: { type: integer, format: int32, minimum: 0 }
                            priority: { type: integer, format: int64, minimum: 0, maximum: 4294967295 }
                            table: { type: integer, format: int64, minimum: 0, maximum: 4294967295 }
                            scope: { type: integer, format: int32, minimum: 0, maximum: 255 }
                nodeSelector: &selector
                  description: A label selector. One that is absent or empty admits all.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      type: object
                      maxProperties: 64
                      additionalProperties:
                        type: string
                        maxLength: 63
                        pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'
                    matchExpressions:
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        required: [key, operator]
                        x-kubernetes-validations:
                          - rule: "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)"
                            message: In and NotIn need values, and Exists and DoesNotExist take none
                        properties:
                          key: { type: string, minLength: 1, maxLength: 317 }
                          operator: { type: string, maxLength: 12, enum: [In, NotIn, Exists, DoesNotExist] }
                          values: { type: array, maxItems: 1024, items: { type: string, maxLength: 63 } }
                namespaceSelector: *selector
                podSelector: *selector
                reserved:
                  description: Addresses that are never given. A pod that has one keeps it.
                  type: array
                  maxItems: 4096
                  items:
                    type: object
                    required: [address]
                    properties:
                      address:
                        description: One address, a subnet or a span (A-B).
                        type: string
                        maxLength: 95
                        anyOf:
                          - format: ipv4
                          - format: ipv6
                          - format: cidr
                          - pattern: '^[0-9a-fA-F:.]+-[0-9a-fA-F:.]+$'
                      description: { type: string, maxLength: 256 }
                quota:
                  description: How many of the pool's addresses a namespace may have, held ones included.
                  type: object
                  properties:
                    perNamespace:
                      description: For each namespace that is not listed. Without it, those have no limit.
                      type: integer
                      format: int32
                      minimum: 0
                    namespaces:
                      type: object
                      maxProperties: 4096
                      additionalProperties: { type: integer, format: int32, minimum: 0 }
                sticky:
                  description: Whether a StatefulSet's pod keeps its address. By default, as the network says.
                  type: boolean
                reuseDelay:
                  description: How long a freed address rests, such as 5m. By default, as the network says.
                  type: string
                  maxLength: 32
                  x-kubernetes-validations:
                    - rule: "self.matches('^(0|([0-9]+([.][0-9]+)?(ms|s|m|h))+)$')"
                      message: must be a duration, such as 30s, 5m or 1h30m
                draining:
                  description: Give no new address. Those in use stay with their owners.
                  type: boolean
                netbox:
                  description: Keep the pool's addresses in NetBox, and avoid those that others have there.
                  type: object
                  properties:
                    prefixes:
                      description: NetBox's prefixes that hold the ranges. By default, each range's cidr.
                      type: array
                      maxItems: 256
                      items: { type: string, maxLength: 64, format: cidr }
                    vrf:
                      description: The name of their VRF. Without it, the global table.
                      type: string
                      maxLength: 100
                    tenant: { type: string, maxLength: 100, description: By name or slug. }
                    tags:
                      description: By name or slug. They must exist.
                      type: array
                      maxItems: 32
                      items: { type: string, minLength: 1, maxLength: 100 }
                openstack:
                  description: Keep the pool's addresses as Neutron ports, and avoid those of other ports.
                  type: object
                  required: [network]
                  properties:
                    network: { type: string, minLength: 1, maxLength: 255, description: By name or ID. }
                    subnets:
                      description: Those that hold the ranges, by name or ID. By default, any of the network's.
                      type: array
                      maxItems: 256
                      items: { type: string, minLength: 1, maxLength: 255 }
                    securityGroups:
                      description: For the port of each address, by name or ID. By default, none.
                      type: array
                      maxItems: 32
                      items: { type: string, minLength: 1, maxLength: 255 }
                    addressPairs:
                      description: What is allowed on a node's port. By default, each Address in use there.
                      type: string
                      enum: [Address, Range, None]
                    macAddress:
                      description: Whose MAC address a pair has. By default, the one that the Pod reports.
                      type: string
                      enum: [Pod, Node]
            status:
              type: object
              properties:
                observedGeneration: { type: integer, format: int64 }
                ranges: { type: string, description: The ranges on one line. }
                total:
                  { type: integer, format: int64, description: What the scarcest family's ranges can give. }
                used: { type: integer, format: int64, description: Addresses that have an owner. }
                held: { type: integer, format: int64, description: Used addresses that no sandbox has now. }
                free: { type: integer, format: int64, description: Those of them that are free. }
                namespaces:
                  description: What namespaces use, and their quotas.
                  type: array
                  items:
                    type: object
                    required: [name, used]
                    properties:
                      name: { type: string }
                      used: { type: integer, format: int64 }
                      quota: { type: integer, format: int64 }
                outside:
                  description: Addresses in use that the pool would no longer give.
                  type: array
                  items:
                    type: object
                    required: [address, owner, reason]
                    properties:
                      address: { type: string }
                      owner: { type: string }
                      reason: { type: string }
                external:
                  description: Addresses that others have in NetBox or OpenStack. The pool does not give them.
                  type: array
                  items:
                    type: object
                    required: [source, address]
                    properties:
                      source: { type: string }
                      address: { type: string, description: One address or A-B. }
                      description: { type: string }
                      url: { type: string }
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
