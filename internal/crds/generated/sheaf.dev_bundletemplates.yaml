---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: bundletemplates.sheaf.dev
spec:
  group: sheaf.dev
  names:
    kind: BundleTemplate
    listKind: BundleTemplateList
    plural: bundletemplates
    shortNames:
    - bdlt
    singular: bundletemplate
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.api.kind
      name: Kind
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: integer
    - jsonPath: .status.instances.total
      name: Instances
      type: integer
    - jsonPath: .status.instances.updated
      name: Updated
      type: integer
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
          BundleTemplate defines a kind of its own. Each object of that kind, an
          instance, becomes a Bundle. A change of the template is rehearsed on every
          instance, and then rolled out in waves.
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
            description: Spec declares the kind, and the Bundle of each instance.
            properties:
              api:
                description: API names the kind. Its kind, group and plural cannot
                  be changed.
                properties:
                  categories:
                    description: Categories are groups of kinds that kubectl get lists
                      together.
                    items:
                      maxLength: 63
                      type: string
                    maxItems: 10
                    type: array
                    x-kubernetes-list-type: atomic
                  columns:
                    description: Columns are shown by kubectl get. One that has the
                      name of a standard column replaces that.
                    items:
                      description: Column is a column of kubectl get.
                      properties:
                        description:
                          description: Description says what the column means.
                          maxLength: 1024
                          type: string
                        name:
                          description: Name is its heading.
                          maxLength: 63
                          minLength: 1
                          type: string
                        path:
                          description: Path is a JSONPath into the instance, such
                            as .status.url.
                          maxLength: 1024
                          pattern: ^\.
                          type: string
                        type:
                          description: Type says how the value is printed. The default
                            is string, which can print any value.
                          enum:
                          - string
                          - integer
                          - number
                          - boolean
                          - date
                          type: string
                        wide:
                          description: Wide shows the column only with -o wide.
                          type: boolean
                      required:
                      - name
                      - path
                      type: object
                    maxItems: 20
                    type: array
                    x-kubernetes-list-type: atomic
                  group:
                    description: Group is the API group. The default is apps.sheaf.dev.
                    maxLength: 180
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+$
                    type: string
                  kind:
                    description: Kind is the name of the kind, such as WebApp.
                    maxLength: 59
                    pattern: ^[A-Z][A-Za-z0-9]*$
                    type: string
                  olderVersions:
                    description: OlderVersions are still served, with the same schema
                      and a deprecation warning.
                    items:
                      maxLength: 63
                      pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 10
                    type: array
                    x-kubernetes-list-type: set
                  plural:
                    description: Plural is the name in URLs. By default it is made
                      from the kind.
                    maxLength: 63
                    pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  shortNames:
                    description: ShortNames are further names for kubectl.
                    items:
                      maxLength: 63
                      type: string
                    maxItems: 10
                    type: array
                    x-kubernetes-list-type: atomic
                  version:
                    description: Version is the API version. The default is v1.
                    maxLength: 63
                    pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - kind
                type: object
                x-kubernetes-validations:
                - message: the kind, group and plural of spec.api are immutable; create
                    another template for another kind
                  rule: 'self.kind == oldSelf.kind && (has(self.group) ? self.group
                    : ''apps.sheaf.dev'') == (has(oldSelf.group) ? oldSelf.group :
                    ''apps.sheaf.dev'') && (has(self.plural) ? self.plural : '''')
                    == (has(oldSelf.plural) ? oldSelf.plural : '''')'
              bundle:
                description: Bundle is a Bundle's spec, with !{expressions}, and with
                  when and forEach on resources.
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              inputs:
                description: Inputs is the OpenAPI schema of an instance's spec, as
                  in a CustomResourceDefinition.
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              rollout:
                description: Rollout says how a change reaches the instances.
                properties:
                  maxConcurrent:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      MaxConcurrent is how many instances, as a number or a percentage, change at once. The
                      default is 10%. It is at least one and at most 500, and the very first goes alone.
                    maxLength: 4
                    pattern: ^(100|[1-9]?[0-9])%$
                    maximum: 2147483647
                    minimum: 0
                    x-kubernetes-int-or-string: true
                  onFailure:
                    description: OnFailure is Halt, the default, or Revert, which
                      also takes back the instances that have moved.
                    enum:
                    - Halt
                    - Revert
                    type: string
                  paused:
                    description: Paused lets no further instance move.
                    type: boolean
                  selectBy:
                    description: 'SelectBy says whose labels waves and skip read:
                      those of the Instance, the default, or of its Namespace.'
                    enum:
                    - Instance
                    - Namespace
                    type: string
                  skip:
                    description: Skip selects instances that stay on their revision,
                      as pinned ones do.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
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
                  soak:
                    description: Soak is how long an instance stays Ready before it
                      counts. The default is 30s.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  timeout:
                    description: Timeout is how long an instance may take to turn
                      Ready. The default is 15m.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  waves:
                    description: Waves select instances by label, in order. The instances
                      that none selects come last.
                    items:
                      description: |-
                        A label selector is a label query over a set of resources. The result of matchLabels and
                        matchExpressions are ANDed. An empty label selector matches all objects. A null
                        label selector matches no objects.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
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
                    maxItems: 50
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              status:
                description: Status has further fields of an instance's status, with
                  !{expressions}. One that has no value yet is absent.
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              variables:
                description: Variables are named expressions. Each may use those before
                  it.
                items:
                  description: Variable is a value that other expressions read as
                    variables.NAME.
                  properties:
                    expression:
                      description: Expression is CEL over inputs, instance.metadata
                        and the earlier variables.
                      maxLength: 4096
                      type: string
                    name:
                      description: Name is a CEL identifier.
                      maxLength: 63
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                      type: string
                  required:
                  - expression
                  - name
                  type: object
                maxItems: 200
                type: array
                x-kubernetes-list-type: atomic
            required:
            - api
            - bundle
            type: object
          status:
            default: {}
            description: Status reports on the revisions and the rollout. Only Sheaf
              should write it.
            properties:
              api:
                description: API is spec.api as it was last accepted.
                properties:
                  categories:
                    description: Categories are groups of kinds that kubectl get lists
                      together.
                    items:
                      maxLength: 63
                      type: string
                    maxItems: 10
                    type: array
                    x-kubernetes-list-type: atomic
                  columns:
                    description: Columns are shown by kubectl get. One that has the
                      name of a standard column replaces that.
                    items:
                      description: Column is a column of kubectl get.
                      properties:
                        description:
                          description: Description says what the column means.
                          maxLength: 1024
                          type: string
                        name:
                          description: Name is its heading.
                          maxLength: 63
                          minLength: 1
                          type: string
                        path:
                          description: Path is a JSONPath into the instance, such
                            as .status.url.
                          maxLength: 1024
                          pattern: ^\.
                          type: string
                        type:
                          description: Type says how the value is printed. The default
                            is string, which can print any value.
                          enum:
                          - string
                          - integer
                          - number
                          - boolean
                          - date
                          type: string
                        wide:
                          description: Wide shows the column only with -o wide.
                          type: boolean
                      required:
                      - name
                      - path
                      type: object
                    maxItems: 20
                    type: array
                    x-kubernetes-list-type: atomic
                  group:
                    description: Group is the API group. The default is apps.sheaf.dev.
                    maxLength: 180
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+$
                    type: string
                  kind:
                    description: Kind is the name of the kind, such as WebApp.
                    maxLength: 59
                    pattern: ^[A-Z][A-Za-z0-9]*$
                    type: string
                  olderVersions:
                    description: OlderVersions are still served, with the same schema
                      and a deprecation warning.
                    items:
                      maxLength: 63
                      pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 10
                    type: array
                    x-kubernetes-list-type: set
                  plural:
                    description: Plural is the name in URLs. By default it is made
                      from the kind.
                    maxLength: 63
                    pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  shortNames:
                    description: ShortNames are further names for kubectl.
                    items:
                      maxLength: 63
                      type: string
                    maxItems: 10
                    type: array
                    x-kubernetes-list-type: atomic
                  version:
                    description: Version is the API version. The default is v1.
                    maxLength: 63
                    pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - kind
                type: object
              conditions:
                description: Conditions are Ready, Reconciling and Stalled. Ready
                  means that the kind is served, and that the rollout is over.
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
              definition:
                description: Definition identifies the CustomResourceDefinition as
                  Sheaf last wrote it. Under any other, Sheaf leaves the instances
                  alone.
                type: string
              digest:
                description: Digest identifies the content of that revision, so that
                  Sheaf can store it again if it is lost.
                type: string
              instances:
                description: Instances counts the instances.
                properties:
                  pinned:
                    description: Pinned counts those that are pinned, skipped or held
                      by a rollback.
                    format: int32
                    type: integer
                  ready:
                    description: Ready counts those that are Ready, at any revision.
                    format: int32
                    type: integer
                  total:
                    description: Total counts all of them.
                    format: int32
                    type: integer
                  updated:
                    description: Updated counts those at the newest revision.
                    format: int32
                    type: integer
                type: object
              observedGeneration:
                default: -1
                description: ObservedGeneration is the generation that this status
                  describes, or -1 until Sheaf has seen the template.
                format: int64
                type: integer
              rehearsal:
                description: Rehearsal counts what the last rehearsal has sent to
                  the API server.
                properties:
                  checked:
                    description: Checked counts those on which the API server has
                      given its answer.
                    format: int32
                    type: integer
                  unchecked:
                    description: Unchecked counts those that could not be tried in
                      full. They reject nothing.
                    format: int32
                    type: integer
                type: object
              revision:
                description: Revision is the newest revision that was accepted.
                format: int64
                type: integer
              rollback:
                description: Rollback is the answer to a request for a rollback.
                properties:
                  accepted:
                    description: Accepted is the value of the sheaf.dev/rollback annotation,
                      once Sheaf has acted on it.
                    type: string
                  expired:
                    description: Expired is the value of that annotation if it was
                      meant for another generation, or came with a restore. It never
                      starts a rollback.
                    type: string
                  refusal:
                    description: Refusal says why Sheaf refuses it.
                    type: string
                  refused:
                    description: Refused is the value of that annotation while Sheaf
                      refuses it.
                    type: string
                type: object
              rollout:
                description: Rollout is the state of the rollout of that revision.
                properties:
                  halted:
                    description: Halted names the instance that has failed, and the
                      cause.
                    type: string
                  moving:
                    description: Moving lists the instances that are allowed to change.
                    items:
                      description: InstanceMove is one instance on its way to a revision.
                      properties:
                        allowedAt:
                          description: AllowedAt is when the move was allowed.
                          format: date-time
                          type: string
                        generation:
                          description: Generation is the instance's when the move
                            was allowed. A failure with other inputs does not count.
                          format: int64
                          type: integer
                        name:
                          description: Name is the instance's.
                          type: string
                        namespace:
                          description: Namespace is the instance's.
                          type: string
                        readySince:
                          description: ReadySince is when its soak began.
                          format: date-time
                          type: string
                        revision:
                          description: Revision is where it is going.
                          format: int64
                          type: integer
                        since:
                          description: Since is when it was first seen at that revision.
                          format: date-time
                          type: string
                        stalledSince:
                          description: StalledSince is when it was first seen to be
                            stalled at that revision.
                          format: date-time
                          type: string
                        unreadyReason:
                          description: UnreadyReason is the reason that it then had.
                          type: string
                        wasUnready:
                          description: WasUnready says that it was not Ready before,
                            so that it halts nothing.
                          type: boolean
                      required:
                      - name
                      - namespace
                      - revision
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  proven:
                    description: Proven says that one instance has stayed Ready at
                      the revision, so that several may move at once.
                    type: boolean
                  requested:
                    description: Requested says that a person has asked for that,
                      so that those at every revision after the last rolled-out one
                      go back.
                    type: boolean
                  retry:
                    description: Retry is the template's sheaf.dev/retry annotation
                      when the rollout halted. Another value resumes it.
                    type: string
                  reverted:
                    description: Reverted says that the instances at the revision
                      are to go back.
                    type: boolean
                  unmoved:
                    description: Unmoved says that the rollout is halted by an instance
                      which never took the revision, so nothing is reverted.
                    type: boolean
                  wave:
                    description: Wave counts the waves that are finished.
                    format: int32
                    type: integer
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
