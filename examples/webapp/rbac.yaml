# Allows a controller that the Helm chart installed to manage Databases.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sheaf-databases
  labels:
    sheaf.dev/aggregate-to-controller: "true"
rules:
- apiGroups: [db.example.com]
  resources: [databases]
  verbs: [get, list, watch, create, patch, delete]
