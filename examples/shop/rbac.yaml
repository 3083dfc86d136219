# Allows a controller that the Helm chart installed to manage the two mock kinds.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sheaf-shop
  labels:
    sheaf.dev/aggregate-to-controller: "true"
rules:
- apiGroups: [sql.example.com]
  resources: [postgreses]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [tls.example.com]
  resources: [certificates]
  verbs: [get, list, watch, create, patch, delete]
