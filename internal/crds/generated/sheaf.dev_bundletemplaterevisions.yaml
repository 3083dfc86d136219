---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: bundletemplaterevisions.sheaf.dev
spec:
  group: sheaf.dev
  names:
    kind: BundleTemplateRevision
    listKind: BundleTemplateRevisionList
    plural: bundletemplaterevisions
    singular: bundletemplaterevision
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .template
      name: Template
      type: string
    - jsonPath: .revision
      name: Revision
      type: integer
    - jsonPath: .rolledOut
      name: Rolled out
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: BundleTemplateRevision is one version of a template's content.
          Only Sheaf writes it.
        properties:
          api:
            description: API is the one that the template had when the revision was
              stored.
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
                description: Columns are shown by kubectl get. One that has the name
                  of a standard column replaces that.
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
                      description: Path is a JSONPath into the instance, such as .status.url.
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
                description: Plural is the name in URLs. By default it is made from
                  the kind.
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
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          bundle:
            description: Bundle is a Bundle's spec, with !{expressions}, and with
              when and forEach on resources.
            type: object
            x-kubernetes-map-type: atomic
            x-kubernetes-preserve-unknown-fields: true
          format:
            description: Format is the format revision in which it was stored. Without
              one, expressions see an input that is null as set.
            format: int32
            type: integer
          inputs:
            description: Inputs is the OpenAPI schema of an instance's spec, as in
              a CustomResourceDefinition.
            type: object
            x-kubernetes-map-type: atomic
            x-kubernetes-preserve-unknown-fields: true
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
          revision:
            description: Revision is the number of the revision.
            format: int64
            type: integer
          rolledOut:
            description: RolledOut says that the revision has reached every instance,
              so that one may be pinned or reverted to it.
            type: boolean
          status:
            description: Status has further fields of an instance's status, with !{expressions}.
              One that has no value yet is absent.
            type: object
            x-kubernetes-map-type: atomic
            x-kubernetes-preserve-unknown-fields: true
          template:
            description: Template is the name of the BundleTemplate.
            type: string
          variables:
            description: Variables are named expressions. Each may use those before
              it.
            items:
              description: Variable is a value that other expressions read as variables.NAME.
              properties:
                expression:
                  description: Expression is CEL over inputs, instance.metadata and
                    the earlier variables.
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
        - revision
        - template
        type: object
    served: true
    storage: true
    subresources: {}
