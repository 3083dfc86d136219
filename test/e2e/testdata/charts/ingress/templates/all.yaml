apiVersion: v1
kind: ServiceAccount
metadata: {name: admission, namespace: "{{ .Release.Namespace }}", annotations: {helm.sh/hook: "pre-install,pre-upgrade,post-install,post-upgrade"}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "admission-{{ .Release.Namespace }}", annotations: {helm.sh/hook: "pre-install,pre-upgrade,post-install,post-upgrade"}}
rules: [{apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [get, update]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "admission-{{ .Release.Namespace }}", annotations: {helm.sh/hook: "pre-install,pre-upgrade,post-install,post-upgrade"}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "admission-{{ .Release.Namespace }}"}
subjects: [{kind: ServiceAccount, name: admission, namespace: "{{ .Release.Namespace }}"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "admission-{{ .Release.Namespace }}", namespace: "{{ .Release.Namespace }}", annotations: {helm.sh/hook: "pre-install,pre-upgrade,post-install,post-upgrade"}}
rules: [{apiGroups: [""], resources: [secrets], verbs: [get, create]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "admission-{{ .Release.Namespace }}", namespace: "{{ .Release.Namespace }}", annotations: {helm.sh/hook: "pre-install,pre-upgrade,post-install,post-upgrade"}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "admission-{{ .Release.Namespace }}"}
subjects: [{kind: ServiceAccount, name: admission, namespace: "{{ .Release.Namespace }}"}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: create-certificate
  namespace: {{ .Release.Namespace }}
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
spec:
  ttlSecondsAfterFinished: 0
  template:
    spec:
      serviceAccountName: admission
      restartPolicy: OnFailure
      containers: [{name: main, image: example.invalid/create-certificate}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: patch-webhook
  namespace: {{ .Release.Namespace }}
  annotations: {helm.sh/hook: "post-install,post-upgrade"}
spec:
  ttlSecondsAfterFinished: 0
  template:
    spec:
      serviceAccountName: admission
      restartPolicy: OnFailure
      containers: [{name: main, image: example.invalid/patch-webhook}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: cleanup
  namespace: {{ .Release.Namespace }}
  annotations: {helm.sh/hook: pre-delete}
spec:
  ttlSecondsAfterFinished: 0
  template:
    spec:
      serviceAccountName: admission
      restartPolicy: OnFailure
      containers: [{name: main, image: example.invalid/cleanup}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: controller, namespace: "{{ .Release.Namespace }}"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "controller-{{ .Release.Namespace }}"}
rules: [{apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "controller-{{ .Release.Namespace }}"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "controller-{{ .Release.Namespace }}"}
subjects: [{kind: ServiceAccount, name: controller, namespace: "{{ .Release.Namespace }}"}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller, namespace: "{{ .Release.Namespace }}"}
spec:
  selector:
    matchLabels: {app: controller}
  template:
    metadata:
      labels: {app: controller}
    spec:
      serviceAccountName: controller
      containers: [{name: main, image: example.invalid/controller}]
      volumes: [{name: certificate, secret: {secretName: admission}}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: "{{ .Release.Namespace }}"}
spec: {controller: example.com/ingress}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: "{{ .Release.Namespace }}"}
webhooks:
- name: check.{{ .Values.group }}
  clientConfig: {{ toJson .Values.webhook }}
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: "{{ .Release.Namespace }}"}
  rules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE]}]
  failurePolicy: Fail
  admissionReviewVersions: [v1]
  sideEffects: None
