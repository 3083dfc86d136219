# Allows a controller that the Helm chart installed to manage Links.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sheaf-links
  labels:
    sheaf.dev/aggregate-to-controller: "true"
rules:
- apiGroups: [chain.example.com]
  resources: [links]
  verbs: [get, list, watch, create, patch, delete]
