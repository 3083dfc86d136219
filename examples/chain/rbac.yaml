# Adds Links to the rights of a controller that the chart installed.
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
