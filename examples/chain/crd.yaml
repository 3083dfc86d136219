# A Link has no status, so it is ready as soon as it exists.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: links.chain.example.com
  annotations:
    sheaf.dev/enabled: "true"
spec:
  group: chain.example.com
  names: {kind: Link, plural: links}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - {name: Message, type: string, jsonPath: .spec.message}
    - {name: Weight, type: integer, jsonPath: .spec.weight}
    - {name: Previous, type: string, jsonPath: .spec.previous}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              message: {type: string, description: Text that each link adds to.}
              weight: {type: integer, description: A number that each link hands on.}
              previous: {type: string, description: The UID of the link before this one.}
