apiVersion: v1
kind: Namespace
metadata: {name: "{{ .Release.Namespace }}"}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: operator, namespace: "{{ .Release.Namespace }}"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "operator-{{ .Release.Namespace }}"}
rules: [{apiGroups: ["{{ .Values.group }}"], resources: ["*"], verbs: ["*"]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "operator-{{ .Release.Namespace }}"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "operator-{{ .Release.Namespace }}"}
subjects: [{kind: ServiceAccount, name: operator, namespace: "{{ .Release.Namespace }}"}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator, namespace: "{{ .Release.Namespace }}"}
spec:
  selector:
    matchLabels: {app: operator}
  template:
    metadata:
      labels: {app: operator}
    spec:
      serviceAccountName: operator
      containers: [{name: main, image: example.invalid/operator}]
{{- range $kind, $plural := dict "Prometheus" "prometheuses" "Alertmanager" "alertmanagers" "Probe" "probes" "Ruler" "rulers" }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: "{{ $plural }}.{{ $.Values.group }}"}
spec:
  group: {{ $.Values.group }}
  scope: Namespaced
  names: {kind: {{ $kind }}, plural: "{{ $plural }}"}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          {{- range until 400 }}
          field{{ . }}: {type: string, description: {{ repeat 200 "Some text." | quote }} }
          {{- end }}
---
apiVersion: {{ $.Values.group }}/v1
kind: {{ $kind }}
metadata: {name: main, namespace: "{{ $.Release.Namespace }}"}
{{- end }}
