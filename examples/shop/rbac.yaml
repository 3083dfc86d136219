# Allows a controller that the Helm chart installed to manage the two mock kinds. Every editor could then
# do so through a Bundle, so the second label gives the edit role the same permissions.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sheaf-shop
  labels:
    sheaf.dev/aggregate-to-controller: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [sql.example.com]
  resources: [postgreses]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [tls.example.com]
  resources: [certificates]
  verbs: [get, list, watch, create, patch, delete]
