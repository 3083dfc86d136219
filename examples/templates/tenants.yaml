apiVersion: v1
kind: Namespace
metadata: {name: tenants}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: tenant-manager, namespace: tenants}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tenant-manager}
rules:
- {apiGroups: [""], resources: [namespaces, resourcequotas], verbs: [get, create, patch, delete]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, create, patch, delete]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [get, create, patch, delete]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [edit], verbs: [bind]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tenant-manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenant-manager}
subjects: [{kind: ServiceAccount, name: tenant-manager, namespace: tenants}]
---
apiVersion: apps.sheaf.dev/v1
kind: Tenant
metadata: {name: payments, namespace: tenants}
spec:
  groups: [team-payments, team-support]
