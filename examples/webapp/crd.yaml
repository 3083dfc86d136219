# The kind of a mock database operator. It is not opted in yet. The annotation makes Sheaf keep a Database that leaves its Bundle.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: databases.db.example.com
  annotations: {sheaf.dev/holds-data: "true"}
spec:
  group: db.example.com
  names: {kind: Database, plural: databases}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Host, type: string, jsonPath: .status.host}
    - {name: Port, type: integer, jsonPath: .status.port}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              size: {type: string, description: "How much storage to provide, such as 10Gi."}
          status:
            type: object
            properties:
              host: {type: string, description: Where the database listens.}
              port: {type: integer, description: The port that it listens on.}
              conditions:
                description: Ready is true once the database takes connections.
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  required: [type, status]
                  properties:
                    type: {type: string}
                    status: {type: string}
                    reason: {type: string}
                    message: {type: string}
                    observedGeneration: {type: integer, format: int64}
                    lastTransitionTime: {type: string, format: date-time}
