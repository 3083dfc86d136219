apiVersion: v1
kind: Namespace
metadata:
  labels:
    app.kubernetes.io/managed-by: sheaf
    sheaf.dev/bundle: payments
  name: tenant-payments
---
apiVersion: v1
kind: ResourceQuota
metadata:
  labels:
    app.kubernetes.io/managed-by: sheaf
    sheaf.dev/bundle: payments
  name: tenant
  namespace: tenant-payments
spec:
  hard:
    requests.cpu: "4"
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: sheaf
    sheaf.dev/bundle: payments
  name: same-namespace
  namespace: tenant-payments
spec:
  ingress:
  - from:
    - podSelector: {}
  podSelector: {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: sheaf
    sheaf.dev/bundle: payments
  name: team-payments
  namespace: tenant-payments
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: edit
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: team-payments
