# The operator of examples/webapp, as a pod.
apiVersion: v1
kind: ServiceAccount
metadata: {name: operator}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sheaf-test-operator}
rules:
- {apiGroups: [db.example.com], resources: [databases], verbs: [get, list, watch]}
- {apiGroups: [db.example.com], resources: [databases/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: sheaf-test-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sheaf-test-operator}
subjects: [{kind: ServiceAccount, name: operator, namespace: sheaf-test-apps}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator}
spec:
  selector:
    matchLabels: {app: operator}
  template:
    metadata:
      labels: {app: operator}
    spec:
      serviceAccountName: operator
      containers:
      - {name: operator, image: OPERATOR_IMAGE, imagePullPolicy: IfNotPresent}
