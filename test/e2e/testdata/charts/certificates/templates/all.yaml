apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: "{{ .Release.Namespace }}"}
webhooks:
- name: check.{{ .Values.group }}
  clientConfig: {{ toJson .Values.webhook }}
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: "{{ .Release.Namespace }}"}
  rules: [{apiGroups: ["", "{{ .Values.group }}"], apiVersions: [v1], resources: [pods, issuers], operations: [CREATE]}]
  failurePolicy: Fail
  admissionReviewVersions: [v1]
  sideEffects: None
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: "issuers.{{ .Values.group }}"}
spec:
  group: {{ .Values.group }}
  scope: Namespaced
  names: {kind: Issuer, plural: issuers}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
apiVersion: {{ .Values.group }}/v1
kind: Issuer
metadata: {name: default, namespace: "{{ .Release.Namespace }}"}
---
apiVersion: v1
kind: Secret
metadata: {name: token, namespace: "{{ .Release.Namespace }}"}
stringData: {token: not-a-real-token}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: webhook, namespace: "{{ .Release.Namespace }}"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "webhook-{{ .Release.Namespace }}", namespace: kube-system}
rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "webhook-{{ .Release.Namespace }}", namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "webhook-{{ .Release.Namespace }}"}
subjects: [{kind: ServiceAccount, name: webhook, namespace: "{{ .Release.Namespace }}"}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: webhook, namespace: "{{ .Release.Namespace }}"}
spec:
  selector:
    matchLabels: {app: webhook}
  template:
    metadata:
      labels: {app: webhook}
    spec:
      serviceAccountName: webhook
      containers: [{name: main, image: example.invalid/webhook}]
      volumes: [{name: token, secret: {secretName: token}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: startup-check
  namespace: {{ .Release.Namespace }}
  annotations: {helm.sh/hook: post-install, helm.sh/hook-weight: "1"}
spec:
  ttlSecondsAfterFinished: 0
  template:
    spec:
      serviceAccountName: webhook
      restartPolicy: OnFailure
      containers: [{name: main, image: example.invalid/startup-check}]
