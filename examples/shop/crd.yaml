# Mock kinds that take the place of those of a database operator and a certificate issuer.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: postgreses.sql.example.com
  annotations: {sheaf.dev/enabled: "true", sheaf.dev/holds-data: "true"}
spec:
  group: sql.example.com
  names: {kind: Postgres, plural: postgreses}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              size: {type: string, description: "How much storage to provide, such as 10Gi."}
              secretName: {type: string, description: The Secret that the operator makes for clients.}
          status:
            type: object
            properties:
              phase: {type: string, description: "Running, Degraded or Failed."}
              host: {type: string, description: Where the database listens.}
              port: {type: integer, description: "The port, if it is not 5432."}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: certificates.tls.example.com
  annotations: {sheaf.dev/enabled: "true", sheaf.dev/holds-data: "false"}
spec:
  group: tls.example.com
  names: {kind: Certificate, plural: certificates}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              dnsNames: {type: array, items: {type: string}}
              secretName: {type: string, description: The Secret that the issuer makes.}
          status:
            type: object
            # No issuer runs, so the server gives each certificate the status of one that is issued.
            default: {conditions: [{type: Ready, status: "True"}]}
            properties:
              conditions:
                description: Ready is true once the certificate is issued.
                type: array
                items: {type: object, x-kubernetes-preserve-unknown-fields: true}
