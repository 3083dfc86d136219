{{- if .Values.surge.enabled -}}
{{- if eq .Values.watchNamespace .Release.Namespace }}
{{- fail "surge.enabled needs a release namespace other than watchNamespace, because the webhook is never asked about Sheaf's own namespace" }}
{{- end }}
{{- $name := include "sheaf.surgeName" . -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sheaf.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "sheaf.selector" . | nindent 4 }}
  ports:
  - {name: webhook, port: 443, targetPort: webhook}
---
# The controller puts the webhook's certificate here.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sheaf.labels" . | nindent 4 }}
---
# The controller adds the caBundle, and the secret path.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $name }}.{{ .Release.Namespace }}
  labels:
    {{- include "sheaf.labels" . | nindent 4 }}
  {{- with .Values.surge.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
- name: surge.sheaf.dev
  clientConfig:
    service: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: {{ empty .Values.watchNamespace | ternary "NotIn" "In" }}
      values: [{{ default .Release.Namespace .Values.watchNamespace | quote }}]
  failurePolicy: Ignore
  timeoutSeconds: 5
  sideEffects: NoneOnDryRun
  admissionReviewVersions: [v1]
{{- end }}
