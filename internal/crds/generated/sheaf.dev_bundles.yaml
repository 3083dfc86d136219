---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: bundles.sheaf.dev
spec:
  group: sheaf.dev
  names:
    kind: Bundle
    listKind: BundleList
    plural: bundles
    shortNames:
    - bdl
    singular: bundle
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - description: Ready resources of all resources
      jsonPath: .status.ready
      name: Resources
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
          Bundle is an application: objects of any kind, and the dependencies between
          them. Sheaf creates them in order, passes values from one to the next and
          keeps them as declared.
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
            description: Spec declares the objects.
            properties:
              adopt:
                description: |-
                  Adopt sets adopt on every resource, and takes back the Bundle's own
                  PodDisruptionBudgets. It is how a Bundle comes back from a backup.
                type: boolean
              commonLabels:
                additionalProperties:
                  type: string
                description: |-
                  CommonLabels go on every object, generated PodDisruptionBudget and pod
                  template. An object's own labels win.
                type: object
              deletionPolicy:
                description: |-
                  DeletionPolicy is the default of the objects that hold data, in this Bundle and in
                  those that it nests: Retain, the default, or Delete, for an environment that is thrown away.
                enum:
                - Delete
                - Retain
                type: string
              disruptionBudget:
                description: |-
                  DisruptionBudget shapes the PodDisruptionBudget that each Deployment and
                  StatefulSet gets. By default one pod may be unavailable.
                properties:
                  adopt:
                    description: |-
                      Adopt takes over another PodDisruptionBudget of the workload's pods instead of
                      deferring to it, if it is the only one, has the same selector, and nothing controls it.
                    type: boolean
                  disabled:
                    description: Disabled turns the PodDisruptionBudget off, and deletes
                      it at once.
                    type: boolean
                  maxUnavailable:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      MaxUnavailable is how many pods, as a number or a percentage, evictions may
                      leave unavailable. It is 1 unless minAvailable is set.
                    maxLength: 4
                    pattern: ^(100|[1-9]?[0-9])%$
                    maximum: 2147483647
                    minimum: 0
                    x-kubernetes-int-or-string: true
                  minAvailable:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      MinAvailable is how many pods, as a number or a percentage, evictions must
                      leave available.
                    maxLength: 4
                    pattern: ^(100|[1-9]?[0-9])%$
                    maximum: 2147483647
                    minimum: 0
                    x-kubernetes-int-or-string: true
                  unhealthyPodEvictionPolicy:
                    description: |-
                      UnhealthyPodEvictionPolicy says when a pod that is not ready may be evicted:
                      AlwaysAllow, the default, or IfHealthyBudget.
                    enum:
                    - AlwaysAllow
                    - IfHealthyBudget
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set minAvailable or maxUnavailable, not both
                  rule: '!(has(self.minAvailable) && has(self.maxUnavailable))'
              history:
                description: History keeps earlier specs for rollbacks. By default
                  none is kept.
                properties:
                  limit:
                    description: Limit is how many revisions are kept. The default
                      is 5.
                    format: int32
                    maximum: 50
                    minimum: 1
                    type: integer
                  onFailure:
                    description: 'OnFailure says what happens when a new spec fails:
                      Stall, the default, or Rollback.'
                    enum:
                    - Stall
                    - Rollback
                    type: string
                type: object
              manualEdits:
                description: |-
                  ManualEdits says what becomes of fields that people add with kubectl: Keep,
                  the default, leaves them and names them in the status; Revert removes them.
                enum:
                - Keep
                - Revert
                type: string
              maxPrune:
                description: |-
                  MaxPrune is the most objects that one change may delete. A change that would delete more than
                  this, or than the spec before it allowed, stalls the Bundle. There is no limit by default; 0 allows none.
                format: int32
                maximum: 1000000
                minimum: 0
                type: integer
              outputs:
                description: Outputs are named references whose values appear in status.outputs.
                  Nothing from a Secret may.
                items:
                  description: |-
                    Reference is a dependency on another resource of the Bundle. With a name, it
                    also takes a value from that resource's object.
                  properties:
                    allowSecret:
                      description: AllowSecret lets a value from a Secret go into
                        an object that is not one.
                      type: boolean
                    default:
                      description: Default is the value to use, as it stands, while
                        the object has none.
                      x-kubernetes-preserve-unknown-fields: true
                    example:
                      description: |-
                        Example is a sample of the value, for readers and for tools that have no
                        cluster to ask. The controller never applies it.
                      x-kubernetes-preserve-unknown-fields: true
                    expression:
                      description: Expression is CEL over that resource's object,
                        self, in place of a path.
                      maxLength: 4096
                      type: string
                    modifier:
                      description: Modifier, base64decode, decodes the value.
                      enum:
                      - base64decode
                      type: string
                    name:
                      description: |-
                        Name is what !{name} refers to in the object. Without one, the reference
                        only sets the order.
                      maxLength: 253
                      pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.]*$
                      type: string
                    optional:
                      description: Optional drops the field or list item that uses
                        the reference, while there is no value.
                      type: boolean
                    path:
                      description: |-
                        Path is a kubectl JSONPath into that resource's object, such as status.host
                        or {$.status.host}. It must match exactly one value.
                      maxLength: 1024
                      type: string
                    resource:
                      description: Resource is the name of the resource depended on.
                      maxLength: 253
                      minLength: 1
                      type: string
                    with:
                      description: With names more resources that the expression reads.
                        Then self is a map of all their objects, by resource.
                      items:
                        maxLength: 253
                        type: string
                      maxItems: 1000
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - resource
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              podLabels:
                additionalProperties:
                  type: string
                description: PodLabels go on every pod template, over commonLabels.
                  A change rolls the pods.
                type: object
              release:
                description: Release is set by Sheaf on a Bundle that it writes, when
                  the spec is an earlier one again. Do not set it yourself.
                properties:
                  direction:
                    description: Direction is Back for a rollback.
                    enum:
                    - Back
                    type: string
                  wasReady:
                    description: |-
                      WasReady says that the Bundle has been Ready with this spec, so that its Jobs have succeeded.
                      Otherwise only the runs in the status count.
                    type: boolean
                type: object
              resources:
                description: |-
                  Resources are the objects, at most 1000, in any order. The object of a
                  resource that is removed from this list is deleted once the rest are Ready, unless it holds data.
                items:
                  description: Resource is one object of a Bundle.
                  properties:
                    adopt:
                      description: Adopt takes over an existing object that nothing
                        controls.
                      type: boolean
                    deletionPolicy:
                      description: |-
                        DeletionPolicy is Delete, or Retain, which keeps the object when the resource or the
                        Bundle goes. The default is Retain for an object that holds data, else Delete.
                      enum:
                      - Delete
                      - Retain
                      type: string
                    disruptionBudget:
                      description: DisruptionBudget replaces the Bundle's, for this
                        Deployment or StatefulSet.
                      properties:
                        adopt:
                          description: |-
                            Adopt takes over another PodDisruptionBudget of the workload's pods instead of
                            deferring to it, if it is the only one, has the same selector, and nothing controls it.
                          type: boolean
                        disabled:
                          description: Disabled turns the PodDisruptionBudget off,
                            and deletes it at once.
                          type: boolean
                        maxUnavailable:
                          anyOf:
                          - type: integer
                          - type: string
                          description: |-
                            MaxUnavailable is how many pods, as a number or a percentage, evictions may
                            leave unavailable. It is 1 unless minAvailable is set.
                          maxLength: 4
                          pattern: ^(100|[1-9]?[0-9])%$
                          maximum: 2147483647
                          minimum: 0
                          x-kubernetes-int-or-string: true
                        minAvailable:
                          anyOf:
                          - type: integer
                          - type: string
                          description: |-
                            MinAvailable is how many pods, as a number or a percentage, evictions must
                            leave available.
                          maxLength: 4
                          pattern: ^(100|[1-9]?[0-9])%$
                          maximum: 2147483647
                          minimum: 0
                          x-kubernetes-int-or-string: true
                        unhealthyPodEvictionPolicy:
                          description: |-
                            UnhealthyPodEvictionPolicy says when a pod that is not ready may be evicted:
                            AlwaysAllow, the default, or IfHealthyBudget.
                          enum:
                          - AlwaysAllow
                          - IfHealthyBudget
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: set minAvailable or maxUnavailable, not both
                        rule: '!(has(self.minAvailable) && has(self.maxUnavailable))'
                    failedWhen:
                      description: FailedWhen is a CEL rule over self that says when
                        the object has failed.
                      maxLength: 4096
                      type: string
                    generate:
                      description: Generate fills keys of a Secret with random letters
                        and digits, once. A key that has a value keeps it.
                      items:
                        description: GeneratedKey is a key of a Secret whose value
                          Sheaf generates.
                        properties:
                          key:
                            description: Key is its name in the Secret's data.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                          length:
                            description: Length is the number of characters. The default
                              is 32.
                            format: int32
                            maximum: 4096
                            minimum: 1
                            type: integer
                        required:
                        - key
                        type: object
                      maxItems: 100
                      type: array
                      x-kubernetes-list-map-keys:
                      - key
                      x-kubernetes-list-type: map
                    ignoreFields:
                      description: |-
                        IgnoreFields are JSON pointers, such as /spec/paused, to fields that are set
                        at creation and then left to others.
                      items:
                        maxLength: 1024
                        pattern: ^/
                        type: string
                      maxItems: 100
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      description: |-
                        Name identifies the resource within the Bundle. Renaming a resource does
                        not touch its object.
                      maxLength: 253
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      type: string
                    optional:
                      description: |-
                        Optional skips the resource, and its dependents, while its kind is not
                        installed or not enabled.
                      type: boolean
                    readyWhen:
                      description: |-
                        ReadyWhen is a CEL rule over the object, self, that says when it is ready.
                        It overrules the kind's rules. A missing field means "not yet".
                      maxLength: 4096
                      type: string
                    references:
                      description: |-
                        References name the resources that must be Ready first, and the values to
                        take from them.
                      items:
                        description: |-
                          Reference is a dependency on another resource of the Bundle. With a name, it
                          also takes a value from that resource's object.
                        properties:
                          allowSecret:
                            description: AllowSecret lets a value from a Secret go
                              into an object that is not one.
                            type: boolean
                          default:
                            description: Default is the value to use, as it stands,
                              while the object has none.
                            x-kubernetes-preserve-unknown-fields: true
                          example:
                            description: |-
                              Example is a sample of the value, for readers and for tools that have no
                              cluster to ask. The controller never applies it.
                            x-kubernetes-preserve-unknown-fields: true
                          expression:
                            description: Expression is CEL over that resource's object,
                              self, in place of a path.
                            maxLength: 4096
                            type: string
                          modifier:
                            description: Modifier, base64decode, decodes the value.
                            enum:
                            - base64decode
                            type: string
                          name:
                            description: |-
                              Name is what !{name} refers to in the object. Without one, the reference
                              only sets the order.
                            maxLength: 253
                            pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.]*$
                            type: string
                          optional:
                            description: Optional drops the field or list item that
                              uses the reference, while there is no value.
                            type: boolean
                          path:
                            description: |-
                              Path is a kubectl JSONPath into that resource's object, such as status.host
                              or {$.status.host}. It must match exactly one value.
                            maxLength: 1024
                            type: string
                          resource:
                            description: Resource is the name of the resource depended
                              on.
                            maxLength: 253
                            minLength: 1
                            type: string
                          with:
                            description: With names more resources that the expression
                              reads. Then self is a map of all their objects, by resource.
                            items:
                              maxLength: 253
                              type: string
                            maxItems: 1000
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - resource
                        type: object
                      maxItems: 1000
                      type: array
                      x-kubernetes-list-type: atomic
                    replaces:
                      description: |-
                        Replaces names earlier resources whose objects cannot exist beside this one. They
                        are deleted just before this object is written. It may name this resource itself.
                      items:
                        maxLength: 253
                        type: string
                      maxItems: 100
                      type: array
                      x-kubernetes-list-type: atomic
                    rollbackPolicy:
                      description: |-
                        RollbackPolicy is Revert; Keep, which leaves the object as it stands in a rollback; or
                        Block, which refuses a rollback once the object has changed. The default is Block for a
                        Job, and Keep for an object that holds data or is retained. Other objects go back, but one of
                        a custom kind that may hold data is deleted only if it says Revert.
                      enum:
                      - Revert
                      - Keep
                      - Block
                      type: string
                    spec:
                      description: Spec holds the object, or names one to read.
                      maxProperties: 1
                      minProperties: 1
                      properties:
                        object:
                          description: |-
                            Object is the manifest to apply. Its apiVersion, kind, name and namespace
                            are literal. In any other string value, !{name} stands for the value of the
                            reference of that name, and !!{ for a literal !{.
                          type: object
                          x-kubernetes-map-type: atomic
                          x-kubernetes-preserve-unknown-fields: true
                        reference:
                          description: Reference names an external object, which is
                            read and watched, and never written.
                          properties:
                            apiVersion:
                              description: APIVersion is the object's API group and
                                version.
                              type: string
                            kind:
                              description: Kind is the object's kind.
                              type: string
                            name:
                              description: Name is the object's name.
                              type: string
                            namespace:
                              description: Namespace defaults to the Bundle's. Another
                                one needs a service account.
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - name
                          type: object
                      type: object
                    timeout:
                      description: |-
                        Timeout, such as 20m, is how long the object may be unready before that is
                        an error. It is still watched afterwards.
                      maxLength: 32
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                      type: string
                    updatePolicy:
                      description: |-
                        UpdatePolicy is Apply; CreateOnly, which never changes an existing object; or
                        Recreate, which replaces one whose immutable fields change. The default is
                        Recreate for a Job, else Apply.
                      enum:
                      - Apply
                      - CreateOnly
                      - Recreate
                      type: string
                  required:
                  - name
                  - spec
                  type: object
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              restartOnAdopt:
                description: |-
                  RestartOnAdopt, if false, leaves the pod template of an adopted workload without
                  Sheaf's labels until its next real change, so that no pod restarts. The default is true.
                type: boolean
              serviceAccountName:
                description: |-
                  ServiceAccountName names an account of the Bundle's namespace. Every read
                  and write is then authorised as that account, and its permissions decide
                  on other namespaces and cluster-scoped kinds. Without one, the Bundle can use
                  only its own namespace, and there only the kinds of the edit role and the
                  enabled custom kinds.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              statusFields:
                description: StatusFields make status.fields. Sheaf sets them from
                  the spec.status of a template.
                properties:
                  references:
                    description: References are all optional. None may take anything
                      from a Secret.
                    items:
                      description: |-
                        Reference is a dependency on another resource of the Bundle. With a name, it
                        also takes a value from that resource's object.
                      properties:
                        allowSecret:
                          description: AllowSecret lets a value from a Secret go into
                            an object that is not one.
                          type: boolean
                        default:
                          description: Default is the value to use, as it stands,
                            while the object has none.
                          x-kubernetes-preserve-unknown-fields: true
                        example:
                          description: |-
                            Example is a sample of the value, for readers and for tools that have no
                            cluster to ask. The controller never applies it.
                          x-kubernetes-preserve-unknown-fields: true
                        expression:
                          description: Expression is CEL over that resource's object,
                            self, in place of a path.
                          maxLength: 4096
                          type: string
                        modifier:
                          description: Modifier, base64decode, decodes the value.
                          enum:
                          - base64decode
                          type: string
                        name:
                          description: |-
                            Name is what !{name} refers to in the object. Without one, the reference
                            only sets the order.
                          maxLength: 253
                          pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.]*$
                          type: string
                        optional:
                          description: Optional drops the field or list item that
                            uses the reference, while there is no value.
                          type: boolean
                        path:
                          description: |-
                            Path is a kubectl JSONPath into that resource's object, such as status.host
                            or {$.status.host}. It must match exactly one value.
                          maxLength: 1024
                          type: string
                        resource:
                          description: Resource is the name of the resource depended
                            on.
                          maxLength: 253
                          minLength: 1
                          type: string
                        with:
                          description: With names more resources that the expression
                            reads. Then self is a map of all their objects, by resource.
                          items:
                            maxLength: 253
                            type: string
                          maxItems: 1000
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - resource
                      type: object
                    maxItems: 200
                    type: array
                    x-kubernetes-list-type: atomic
                  value:
                    description: Value is the map. In its strings, !{name} stands
                      for the value of the reference of that name.
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - value
                type: object
              suspend:
                description: |-
                  Suspend makes Sheaf observe and report, but write no object. Deleting the
                  Bundle still works.
                type: boolean
              timeout:
                description: Timeout, such as 20m, is the default of each resource's
                  timeout.
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
            required:
            - resources
            type: object
          status:
            default: {}
            description: |-
              Status reports on each object. It is also Sheaf's record of what the
              Bundle owns, so only Sheaf should write it.
            properties:
              conditions:
                description: |-
                  Conditions are Ready, Reconciling and Stalled. Ready's message names the
                  first resource with a problem. Stalled means that the user must fix something.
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
              disruptionBudgets:
                description: DisruptionBudgets reports on the PodDisruptionBudget
                  of each Deployment and StatefulSet.
                items:
                  description: BudgetStatus reports on one workload's PodDisruptionBudget.
                  properties:
                    adopted:
                      description: Adopted says that the PodDisruptionBudget existed
                        before the Bundle took it over.
                      type: boolean
                    blocking:
                      description: Blocking says that the PodDisruptionBudget can
                        never allow an eviction.
                      type: boolean
                    deletionPolicy:
                      description: DeletionPolicy is Retain if the PodDisruptionBudget
                        is kept with its workload.
                      enum:
                      - Delete
                      - Retain
                      type: string
                    message:
                      description: Message names the overlapping PodDisruptionBudget,
                        or what is wrong with this one.
                      type: string
                    name:
                      description: Name is the PodDisruptionBudget's name.
                      type: string
                    namespace:
                      description: Namespace is the PodDisruptionBudget's namespace,
                        where that is not the Bundle's.
                      type: string
                    resource:
                      description: Resource is the name of the workload's resource.
                      type: string
                    state:
                      description: State is Managed, Deferred or Disabled.
                      type: string
                    tracking:
                      description: Tracking is what Sheaf remembers of the PodDisruptionBudget
                        across a restart.
                      properties:
                        digest:
                          description: |-
                            Digest replaces the object's sheaf.dev/digest annotation where an
                            admission webhook removes that.
                          type: string
                        fields:
                          description: |-
                            Fields is a digest of the names of the fields that Sheaf manages, and of those
                            that are not exactly as declared. Another writer's change to one of them changes it.
                          type: string
                        revision:
                          description: |-
                            Revision is the object's sheaf.dev/revision annotation or, for a
                            spec.reference, the UID and generation at which it was last Ready.
                          type: string
                        staleStatus:
                          description: StaleStatus is a digest of the status that
                            the object had when its spec changed.
                          type: string
                        wasReady:
                          description: |-
                            WasReady says that the object has been Ready at its current spec, so it no
                            longer blocks its dependents.
                          type: boolean
                      type: object
                    uid:
                      description: UID identifies the PodDisruptionBudget that the
                        Bundle owns. It is empty while there is none.
                      type: string
                    workload:
                      description: Workload is the kind and name of its object, as
                        in Deployment/web.
                      type: string
                  required:
                  - name
                  - resource
                  - state
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              fields:
                description: Fields are spec.statusFields with the values that the
                  objects have now.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              history:
                description: History lists the stored revisions, oldest first.
                items:
                  description: Revision is a spec that has been Ready. A Secret holds
                    the spec itself.
                  properties:
                    changeCause:
                      description: ChangeCause is the Bundle's kubernetes.io/change-cause
                        annotation when the spec turned Ready.
                      type: string
                    digest:
                      description: Digest is a salted digest of the stored spec. Sheaf
                        uses no Secret that differs from it.
                      type: string
                    generation:
                      description: Generation is the last generation of the Bundle
                        that was Ready with this spec.
                      format: int64
                      type: integer
                    readyAt:
                      description: ReadyAt is when it first turned Ready.
                      format: date-time
                      type: string
                    revision:
                      description: Revision is its number.
                      format: int64
                      type: integer
                    rolledBack:
                      description: RolledBack says that a rollback has left this revision,
                        so that no later one chooses it by default.
                      type: boolean
                    sameAt:
                      description: SameAt is a later generation that had this spec
                        and was suspended, so that it could not turn Ready.
                      format: int64
                      type: integer
                  required:
                  - digest
                  - readyAt
                  - revision
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              maxPrune:
                description: MaxPrune is that of the last spec that was applied. The
                  next change is held to it too.
                format: int32
                type: integer
              observedGeneration:
                default: -1
                description: |-
                  ObservedGeneration is the generation that this status describes, or -1
                  until Sheaf has seen the Bundle.
                format: int64
                type: integer
              outputs:
                description: Outputs are the values of spec.outputs. Each keeps its
                  last value while its resource is changing.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              pruning:
                description: Pruning lists the objects that are no longer declared
                  and not yet gone.
                items:
                  description: ResourceStatus reports on one resource, and holds all
                    that deleting it needs.
                  properties:
                    adopted:
                      description: Adopted says that the object existed before the
                        Bundle declared it, so no rollback deletes it.
                      type: boolean
                    apiVersion:
                      description: APIVersion is the object's API group and version.
                      type: string
                    changedIn:
                      description: ChangedIn is the generation that last changed the
                        object. It is recorded where a rollback needs it.
                      format: int64
                      type: integer
                    deleteAfter:
                      description: DeleteAfter is when an undeclared object's deletion
                        delay ends.
                      format: date-time
                      type: string
                    deletionPolicy:
                      description: DeletionPolicy is Retain if the object is to be
                        kept, and Delete if its resource says so.
                      enum:
                      - Delete
                      - Retain
                      type: string
                    dependsOn:
                      description: DependsOn names the resources that are deleted
                        only after this one.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    dueSince:
                      description: |-
                        DueSince is when an undeclared object came due for pruning. If the object is
                        declared again, it stays until Sheaf has written to the object.
                      format: date-time
                      type: string
                    expansion:
                      description: Expansion is set while Sheaf replaces a StatefulSet
                        whose claims have grown.
                      properties:
                        copyVersion:
                          description: CopyVersion is the resource version of that
                            Secret. Sheaf trusts no other.
                          type: string
                        replicas:
                          description: Replicas is the StatefulSet's live count.
                          format: int64
                          type: integer
                        uid:
                          description: UID identifies the StatefulSet that is replaced.
                            The Secret sheaf-UID holds a copy of it.
                          type: string
                      type: object
                    external:
                      description: External says that the resource is a spec.reference,
                        so the object is not the Bundle's.
                      type: boolean
                    generated:
                      description: Generated is what Sheaf remembers of a Secret's
                        generated keys.
                      properties:
                        keys:
                          description: Keys are their names.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      type: object
                    holdsData:
                      description: HoldsData says that the object is data. It stays
                        so when its CRD or its claims change.
                      type: boolean
                    job:
                      description: Job is what Sheaf remembers of a Job, also once
                        its TTL has removed it.
                      properties:
                        expires:
                          description: Expires says that the Job has a TTL already,
                            which could remove it before Sheaf sees its outcome.
                          type: boolean
                        outcome:
                          description: Outcome is Ready or Error once a Job has finished,
                            if it has a TTL or is being replaced.
                          type: string
                        restored:
                          description: Restored is a digest of the pod template that
                            a rollback has restored. It does not run again.
                          type: string
                        retry:
                          description: Retry is the value of the Bundle's sheaf.dev/retry
                            annotation during the run.
                          type: string
                        run:
                          description: Run is a digest of the pod template that ran.
                          type: string
                        ttlWithheld:
                          description: TTLWithheld says that the Job runs without
                            the TTL of its manifest.
                          type: boolean
                      type: object
                    kind:
                      description: Kind is the object's kind.
                      type: string
                    manualEdits:
                      description: ManualEdits names the fields outside metadata that
                        people have added with kubectl.
                      type: string
                    markedToKeep:
                      description: MarkedToKeep says that the object has had another
                        tool's mark not to be pruned. It is retained unless the resource
                        sets a deletionPolicy.
                      type: boolean
                    message:
                      description: Message gives the cause and the fix.
                      type: string
                    missing:
                      description: Missing is set while data, a generated key or a
                        Job's result is absent, and Sheaf may not replace it unasked.
                      properties:
                        accepted:
                          description: Accepted says that the annotation has had a
                            new value since, so Sheaf may replace what is lost.
                          type: boolean
                        retry:
                          description: Retry is the Bundle's sheaf.dev/retry annotation
                            when the loss was reported.
                          type: string
                      type: object
                    name:
                      description: Name is the resource's name.
                      type: string
                    namespace:
                      description: Namespace is the object's namespace, where that
                        is not the Bundle's.
                      type: string
                    objectName:
                      description: ObjectName is the object's name.
                      type: string
                    pod:
                      description: Pod is the pod that the message names as the cause.
                      type: string
                    progress:
                      description: Progress is the furthest that a workload has come,
                        until it is ready.
                      properties:
                        at:
                          description: At is when it last fell.
                          format: date-time
                          type: string
                        remaining:
                          description: Remaining falls as pods are replaced and turn
                            ready.
                          format: int64
                          type: integer
                        wanted:
                          description: Wanted is the number of pods that the workload
                            should have.
                          format: int64
                          type: integer
                      required:
                      - at
                      - remaining
                      - wanted
                      type: object
                    reason:
                      description: Reason says in one word why the resource is not
                        Ready.
                      type: string
                    released:
                      description: Released says that a retained object is known to
                        carry no owner reference.
                      type: boolean
                    rollbackPolicy:
                      description: RollbackPolicy is the resource's own, if it sets
                        one.
                      enum:
                      - Revert
                      - Keep
                      - Block
                      type: string
                    state:
                      description: State is Blocked, InProgress, Ready, Error, Skipped
                        or Deleting.
                      type: string
                    tracking:
                      description: Tracking is what Sheaf remembers of the object
                        across a restart.
                      properties:
                        digest:
                          description: |-
                            Digest replaces the object's sheaf.dev/digest annotation where an
                            admission webhook removes that.
                          type: string
                        fields:
                          description: |-
                            Fields is a digest of the names of the fields that Sheaf manages, and of those
                            that are not exactly as declared. Another writer's change to one of them changes it.
                          type: string
                        revision:
                          description: |-
                            Revision is the object's sheaf.dev/revision annotation or, for a
                            spec.reference, the UID and generation at which it was last Ready.
                          type: string
                        staleStatus:
                          description: StaleStatus is a digest of the status that
                            the object had when its spec changed.
                          type: string
                        wasReady:
                          description: |-
                            WasReady says that the object has been Ready at its current spec, so it no
                            longer blocks its dependents.
                          type: boolean
                      type: object
                    uid:
                      description: UID identifies the object that the Bundle owns
                        or reads. It is empty until there is one.
                      type: string
                    unreadySince:
                      description: UnreadySince is when Sheaf began to wait for the
                        object.
                      format: date-time
                      type: string
                    usedKeys:
                      additionalProperties:
                        type: string
                      description: |-
                        UsedKeys has a digest of the keys that the pods use, for each ConfigMap or
                        Secret whose digest on the pod template was computed in another way.
                      type: object
                  required:
                  - name
                  - state
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              ready:
                description: Ready counts the Ready resources and all that are not
                  Skipped, as in 3/5.
                type: string
              releasedAt:
                description: ReleasedAt is when Sheaf began to apply that generation.
                  Format revision 2 did not store it.
                format: date-time
                type: string
              resources:
                description: Resources reports on each resource, in the order of the
                  spec.
                items:
                  description: ResourceStatus reports on one resource, and holds all
                    that deleting it needs.
                  properties:
                    adopted:
                      description: Adopted says that the object existed before the
                        Bundle declared it, so no rollback deletes it.
                      type: boolean
                    apiVersion:
                      description: APIVersion is the object's API group and version.
                      type: string
                    changedIn:
                      description: ChangedIn is the generation that last changed the
                        object. It is recorded where a rollback needs it.
                      format: int64
                      type: integer
                    deleteAfter:
                      description: DeleteAfter is when an undeclared object's deletion
                        delay ends.
                      format: date-time
                      type: string
                    deletionPolicy:
                      description: DeletionPolicy is Retain if the object is to be
                        kept, and Delete if its resource says so.
                      enum:
                      - Delete
                      - Retain
                      type: string
                    dependsOn:
                      description: DependsOn names the resources that are deleted
                        only after this one.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    dueSince:
                      description: |-
                        DueSince is when an undeclared object came due for pruning. If the object is
                        declared again, it stays until Sheaf has written to the object.
                      format: date-time
                      type: string
                    expansion:
                      description: Expansion is set while Sheaf replaces a StatefulSet
                        whose claims have grown.
                      properties:
                        copyVersion:
                          description: CopyVersion is the resource version of that
                            Secret. Sheaf trusts no other.
                          type: string
                        replicas:
                          description: Replicas is the StatefulSet's live count.
                          format: int64
                          type: integer
                        uid:
                          description: UID identifies the StatefulSet that is replaced.
                            The Secret sheaf-UID holds a copy of it.
                          type: string
                      type: object
                    external:
                      description: External says that the resource is a spec.reference,
                        so the object is not the Bundle's.
                      type: boolean
                    generated:
                      description: Generated is what Sheaf remembers of a Secret's
                        generated keys.
                      properties:
                        keys:
                          description: Keys are their names.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      type: object
                    holdsData:
                      description: HoldsData says that the object is data. It stays
                        so when its CRD or its claims change.
                      type: boolean
                    job:
                      description: Job is what Sheaf remembers of a Job, also once
                        its TTL has removed it.
                      properties:
                        expires:
                          description: Expires says that the Job has a TTL already,
                            which could remove it before Sheaf sees its outcome.
                          type: boolean
                        outcome:
                          description: Outcome is Ready or Error once a Job has finished,
                            if it has a TTL or is being replaced.
                          type: string
                        restored:
                          description: Restored is a digest of the pod template that
                            a rollback has restored. It does not run again.
                          type: string
                        retry:
                          description: Retry is the value of the Bundle's sheaf.dev/retry
                            annotation during the run.
                          type: string
                        run:
                          description: Run is a digest of the pod template that ran.
                          type: string
                        ttlWithheld:
                          description: TTLWithheld says that the Job runs without
                            the TTL of its manifest.
                          type: boolean
                      type: object
                    kind:
                      description: Kind is the object's kind.
                      type: string
                    manualEdits:
                      description: ManualEdits names the fields outside metadata that
                        people have added with kubectl.
                      type: string
                    markedToKeep:
                      description: MarkedToKeep says that the object has had another
                        tool's mark not to be pruned. It is retained unless the resource
                        sets a deletionPolicy.
                      type: boolean
                    message:
                      description: Message gives the cause and the fix.
                      type: string
                    missing:
                      description: Missing is set while data, a generated key or a
                        Job's result is absent, and Sheaf may not replace it unasked.
                      properties:
                        accepted:
                          description: Accepted says that the annotation has had a
                            new value since, so Sheaf may replace what is lost.
                          type: boolean
                        retry:
                          description: Retry is the Bundle's sheaf.dev/retry annotation
                            when the loss was reported.
                          type: string
                      type: object
                    name:
                      description: Name is the resource's name.
                      type: string
                    namespace:
                      description: Namespace is the object's namespace, where that
                        is not the Bundle's.
                      type: string
                    objectName:
                      description: ObjectName is the object's name.
                      type: string
                    pod:
                      description: Pod is the pod that the message names as the cause.
                      type: string
                    progress:
                      description: Progress is the furthest that a workload has come,
                        until it is ready.
                      properties:
                        at:
                          description: At is when it last fell.
                          format: date-time
                          type: string
                        remaining:
                          description: Remaining falls as pods are replaced and turn
                            ready.
                          format: int64
                          type: integer
                        wanted:
                          description: Wanted is the number of pods that the workload
                            should have.
                          format: int64
                          type: integer
                      required:
                      - at
                      - remaining
                      - wanted
                      type: object
                    reason:
                      description: Reason says in one word why the resource is not
                        Ready.
                      type: string
                    released:
                      description: Released says that a retained object is known to
                        carry no owner reference.
                      type: boolean
                    rollbackPolicy:
                      description: RollbackPolicy is the resource's own, if it sets
                        one.
                      enum:
                      - Revert
                      - Keep
                      - Block
                      type: string
                    state:
                      description: State is Blocked, InProgress, Ready, Error, Skipped
                        or Deleting.
                      type: string
                    tracking:
                      description: Tracking is what Sheaf remembers of the object
                        across a restart.
                      properties:
                        digest:
                          description: |-
                            Digest replaces the object's sheaf.dev/digest annotation where an
                            admission webhook removes that.
                          type: string
                        fields:
                          description: |-
                            Fields is a digest of the names of the fields that Sheaf manages, and of those
                            that are not exactly as declared. Another writer's change to one of them changes it.
                          type: string
                        revision:
                          description: |-
                            Revision is the object's sheaf.dev/revision annotation or, for a
                            spec.reference, the UID and generation at which it was last Ready.
                          type: string
                        staleStatus:
                          description: StaleStatus is a digest of the status that
                            the object had when its spec changed.
                          type: string
                        wasReady:
                          description: |-
                            WasReady says that the object has been Ready at its current spec, so it no
                            longer blocks its dependents.
                          type: boolean
                      type: object
                    uid:
                      description: UID identifies the object that the Bundle owns
                        or reads. It is empty until there is one.
                      type: string
                    unreadySince:
                      description: UnreadySince is when Sheaf began to wait for the
                        object.
                      format: date-time
                      type: string
                    usedKeys:
                      additionalProperties:
                        type: string
                      description: |-
                        UsedKeys has a digest of the keys that the pods use, for each ConfigMap or
                        Secret whose digest on the pod template was computed in another way.
                      type: object
                  required:
                  - name
                  - state
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              restored:
                description: Restored names the restore from a backup after which
                  the Bundle has been Ready.
                type: string
              retained:
                description: |-
                  Retained lists the objects that the Bundle has left behind. While one exists, Sheaf does not
                  delete its Namespace or CRD. An empty name stands for further objects of that kind in that namespace.
                items:
                  description: ObjectReference names an object that the Bundle does
                    not own.
                  properties:
                    apiVersion:
                      description: APIVersion is the object's API group and version.
                      type: string
                    kind:
                      description: Kind is the object's kind.
                      type: string
                    name:
                      description: Name is the object's name.
                      type: string
                    namespace:
                      description: Namespace defaults to the Bundle's. Another one
                        needs a service account.
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              rollback:
                description: Rollback is what Sheaf needs to start and to end rollbacks.
                properties:
                  accepted:
                    description: Accepted is the value of the sheaf.dev/rollback annotation,
                      once Sheaf has acted on it.
                    type: string
                  barrier:
                    description: Barrier is the latest change that blocks a rollback,
                      of those whose objects have been replaced or pruned.
                    properties:
                      generation:
                        description: Generation is the generation of the Bundle that
                          made the change.
                        format: int64
                        type: integer
                      resource:
                        description: Resource is the resource's name.
                        type: string
                    type: object
                  cause:
                    description: Cause says why the Bundle is rolled back.
                    type: string
                  expired:
                    description: Expired is the value of that annotation if it was
                      meant for another generation, or came with a restore. It never
                      starts a rollback.
                    type: string
                  readyGeneration:
                    description: ReadyGeneration is the last generation that has been
                      Ready. Without a history, it is set only once that has ended.
                      It is never rolled back automatically.
                    format: int64
                    type: integer
                  refusal:
                    description: Refusal says why Sheaf refuses it.
                    type: string
                  refused:
                    description: Refused is the value of that annotation while Sheaf
                      refuses it.
                    type: string
                  retry:
                    description: Retry is the Bundle's sheaf.dev/retry annotation
                      when the rollback began. Another value ends it.
                    type: string
                  spec:
                    description: Spec is a digest of the spec that the Bundle is rolled
                      back from. Another spec ends the rollback.
                    type: string
                  trigger:
                    description: Trigger is Request for a rollback by hand, and Failure
                      for an automatic one.
                    type: string
                type: object
              rolledBackTo:
                description: RolledBackTo is the revision that runs in place of the
                  spec.
                format: int64
                type: integer
              salt:
                description: Salt goes into the digests of Secrets on pod templates,
                  so that a reader of pods cannot test guesses of a value.
                type: string
              serviceAccountName:
                description: |-
                  ServiceAccountName is the last service account that worked. Sheaf uses it to
                  delete the Bundle's objects, also if the spec names another by then.
                type: string
              succeededRuns:
                description: SucceededRuns identifies the latest runs of Jobs that
                  succeeded and have since been replaced or removed.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
