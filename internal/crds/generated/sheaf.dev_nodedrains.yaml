---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodedrains.sheaf.dev
spec:
  group: sheaf.dev
  names:
    kind: NodeDrain
    listKind: NodeDrainList
    plural: nodedrains
    singular: nodedrain
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - description: Drained or completed nodes of all nodes
      jsonPath: .status.drained
      name: Drained
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          NodeDrain cordons nodes and evicts their pods, without taking a Bundle's
          Deployment down. Deleting it uncordons the nodes that it cordoned.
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
            description: Spec says which nodes to drain, and how.
            properties:
              expectedDrainTime:
                description: |-
                  ExpectedDrainTime is how long pods may remain, after the last strategy that
                  applies to them is due, before the node has Failed. The default is 8m.
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - message: must be more than zero
                  rule: self.matches('[1-9]')
              force:
                description: Force allows deleting pods that eviction does not move.
                  Without it, none is ever deleted.
                properties:
                  after:
                    description: After is when pods with no PodDisruptionBudget are
                      deleted, and their finalizers removed.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                    x-kubernetes-validations:
                    - message: must be more than zero
                      rule: self.matches('[1-9]')
                  budgetedAfter:
                    description: BudgetedAfter, plus expectedDrainTime, is when pods
                      with a PodDisruptionBudget are deleted.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                    x-kubernetes-validations:
                    - message: must be more than zero
                      rule: self.matches('[1-9]')
                type: object
              ignoredNamespacePatterns:
                description: IgnoredNamespacePatterns are regular expressions. Pods
                  in a namespace that matches one are left.
                items:
                  maxLength: 256
                  minLength: 1
                  type: string
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              keepLocalData:
                description: |-
                  KeepLocalData, true by default, makes a running pod that has an emptyDir volume a blocker, which
                  force does not remove. The cluster autoscaler's safe-to-evict annotations exempt a pod or a volume.
                type: boolean
              maxConcurrent:
                description: |-
                  MaxConcurrent is how many nodes are being drained at once; the rest are not
                  yet cordoned. The default is 1.
                format: int32
                maximum: 5000
                minimum: 1
                type: integer
              maxUnavailable:
                description: |-
                  MaxUnavailable is how many of the nodes may be out of service at once,
                  drained ones too. The default is 1 with a selector, else no limit.
                format: int32
                maximum: 5000
                minimum: 1
                type: integer
              nodeNames:
                description: NodeNames are the nodes, in the order to drain them.
                  All must exist.
                items:
                  maxLength: 253
                  type: string
                maxItems: 5000
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              nodeSelector:
                description: NodeSelector picks the nodes, once, in place of nodeNames.
                  They are drained in order of name.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: an empty selector would drain every node
                  rule: has(self.matchLabels) && size(self.matchLabels) > 0 || has(self.matchExpressions)
                    && size(self.matchExpressions) > 0
              surge:
                description: |-
                  Surge, true by default, replaces a pod before its eviction if a protected
                  Deployment could not otherwise spare it. If false, even its only pod is evicted.
                type: boolean
            type: object
            x-kubernetes-validations:
            - message: set nodeNames or nodeSelector, and not both
              rule: has(self.nodeNames) != has(self.nodeSelector)
          status:
            default: {}
            description: Status reports on each node, and records what has to be undone.
            properties:
              conditions:
                description: Conditions are Ready (all nodes are drained), Reconciling
                  and Stalled.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              drained:
                description: Drained counts the Drained and Completed nodes and all
                  nodes, as in 3/10.
                type: string
              keepsLocalDataByDefault:
                description: |-
                  KeepsLocalDataByDefault is set before the drain begins. A drain that an earlier version of Sheaf began
                  lacks it: for that one, keepLocalData is false by default, and no annotation exempts a pod.
                type: boolean
              nodes:
                description: Nodes reports on each node, in the order of draining.
                items:
                  description: NodeStatus reports on one node.
                  properties:
                    blockers:
                      description: Blockers are the first 50 pods that block the drain.
                      items:
                        description: Blocker is a pod that blocks a drain.
                        properties:
                          message:
                            description: Message gives the cause and the fix.
                            type: string
                          namespace:
                            description: Namespace is the pod's namespace.
                            type: string
                          pod:
                            description: Pod is the pod's name.
                            type: string
                          reason:
                            description: Reason says why in one word.
                            type: string
                        required:
                        - message
                        - namespace
                        - pod
                        - reason
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      description: Name is the node's name.
                      type: string
                    pods:
                      description: Pods counts the pods that have yet to go.
                      format: int32
                      type: integer
                    startedAt:
                      description: StartedAt is when the node was cordoned. The strategies'
                        delays count from it.
                      format: date-time
                      type: string
                    state:
                      description: State is Pending, Draining, Drained, Completed,
                        Failed or Cancelled.
                      type: string
                    uid:
                      description: UID tells the node from a later one of the same
                        name.
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                default: -1
                description: ObservedGeneration is the generation that this status
                  describes, or -1 until Sheaf has seen the drain.
                format: int64
                type: integer
              surges:
                description: Surges are the Deployments that have, or had, an extra
                  pod.
                items:
                  description: |-
                    Surge reports on the move of a pod. An entry with no Pod was stored by a version of Sheaf that
                    scaled the Deployment instead, and Sheaf restores that Deployment's replica count.
                  properties:
                    declared:
                      description: Declared is the count that the Bundle declared.
                        If that changes, nothing is restored.
                      type: string
                    from:
                      description: From is the Deployment's own count.
                      format: int32
                      type: integer
                    name:
                      description: Name is the Deployment's name.
                      type: string
                    namespace:
                      description: Namespace is the Deployment's namespace.
                      type: string
                    pod:
                      description: Pod is the name of the pod that is moved, and of
                        its PodMove.
                      type: string
                    startedAt:
                      description: StartedAt is when the surge began.
                      format: date-time
                      type: string
                    state:
                      description: State is Planned, Active or Expired.
                      type: string
                    to:
                      description: To is the number of pods during the surge.
                      format: int32
                      type: integer
                    uid:
                      description: UID identifies the Deployment.
                      type: string
                  required:
                  - from
                  - name
                  - namespace
                  - startedAt
                  - state
                  - to
                  - uid
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the nodes cannot change once the drain has begun; create another
            NodeDrain
          rule: '!has(oldSelf.status) || !has(oldSelf.status.nodes) || (has(self.spec.nodeNames)
            ? has(oldSelf.spec.nodeNames) && self.spec.nodeNames == oldSelf.spec.nodeNames
            : has(oldSelf.spec.nodeSelector) && self.spec.nodeSelector == oldSelf.spec.nodeSelector)'
    served: true
    storage: true
    subresources:
      status: {}
