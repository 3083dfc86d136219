---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: podmoves.sheaf.dev
spec:
  group: sheaf.dev
  names:
    kind: PodMove
    listKind: PodMoveList
    plural: podmoves
    singular: podmove
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          PodMove replaces a Deployment's pod before that pod is evicted. It has the pod's
          name, and is the pod's controller until then. Only Sheaf should write it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec names the pod.
            properties:
              gracePeriodSeconds:
                description: GracePeriodSeconds is that of the eviction that started
                  the move.
                format: int64
                type: integer
              nodeDrain:
                description: NodeDrain names the NodeDrain that started the move,
                  if one did.
                type: string
              nodeLeaving:
                description: |-
                  NodeLeaving says that the node was cordoned, or had a taint that the pod does not tolerate, at that eviction.
                  The move is cancelled when that ends. Without it, the move counts against the limit of its requester.
                type: boolean
              nodeName:
                description: NodeName is the pod's node.
                type: string
              pod:
                description: Pod is the pod that is to be evicted.
                properties:
                  name:
                    description: Name is the pod's name.
                    type: string
                  uid:
                    description: UID tells the pod from a later one of the same name.
                    type: string
                required:
                - name
                - uid
                type: object
              replicas:
                description: Replicas is 1. A PodDisruptionBudget adds it to the number
                  of pods that it expects.
                format: int32
                maximum: 1
                minimum: 0
                type: integer
              requestedBy:
                description: RequestedBy is the user whose eviction started the move,
                  if one did.
                type: string
              timeoutSeconds:
                description: TimeoutSeconds is how long the move may take before it
                  expires. The default is 600.
                format: int64
                maximum: 31536000
                minimum: 1
                type: integer
              unschedulableSeconds:
                description: |-
                  UnschedulableSeconds is how long the replacement may be unschedulable before the pod is evicted without it.
                  With 0, no replacement is started. It counts only while another pod of the Deployment is available.
                format: int64
                maximum: 31536000
                minimum: 0
                type: integer
            required:
            - pod
            - replicas
            type: object
          status:
            description: Status says what the move waits for.
            properties:
              message:
                description: Message says what the move waits for, or why it expired.
                type: string
              phase:
                description: Phase is Replacing, Evicting or Expired.
                type: string
              replicas:
                description: Replicas is 1 while the pod is ready and its Deployment
                  does not count it.
                format: int32
                type: integer
              serving:
                description: |-
                  Serving is how many of the Deployment's pods were ready when the move began.
                  The pod is evicted when as many others are, or as many as the Deployment wants.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
