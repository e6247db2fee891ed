apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: remoteendpoints.epic.acnodal.io
spec:
  group: epic.acnodal.io
  scope: Namespaced
  names:
    kind: RemoteEndpoint
    listKind: RemoteEndpointList
    plural: remoteendpoints
    singular: remoteendpoint
    shortNames: [rep, reps]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Address, type: string, jsonPath: .spec.address }
        - { name: Node Address, type: string, jsonPath: .spec.node-address }
        - { name: Port, type: integer, jsonPath: .spec.port.port }
        - { name: Protocol, type: string, jsonPath: .spec.port.protocol }
      schema:
        openAPIV3Schema:
          description: An address and port to which a gateway outside the pod's cluster may send traffic.
          type: object
          required: [spec]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            spec:
              type: object
              required: [cluster, address, port]
              properties:
                cluster: { type: string, description: The ID of the cluster that publishes it. }
                address: { type: string, description: The pod's address. }
                node-address:
                  description: The node to tunnel through. Absent when the gateway reaches the address directly.
                  type: string
                port:
                  type: object
                  required: [port]
                  properties:
                    name: { type: string, description: The Service's name for the port. }
                    port: { type: integer, format: int32, minimum: 1, maximum: 65535 }
                    protocol: { type: string, default: TCP, enum: [TCP, UDP, SCTP] }
                    appProtocol: { type: string }
            status:
              description: Written by the gateway alone.
              type: object
              properties:
                proxy-ifindex: { type: integer }
                tunnel-id: { type: integer, format: int64 }
