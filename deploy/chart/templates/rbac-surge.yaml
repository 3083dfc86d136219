{{- if .Values.surge.enabled -}}
{{- $served := .Values.watchNamespace }}
{{- $kind := empty $served | ternary "ClusterRole" "Role" }}
{{- $name := include "sheaf.surgeName" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- include "sheaf.roleMetadata" (list . "moves" $served) | nindent 2 }}
rules:
{{ .Files.Get "drain-rules.yaml" | splitList "surge.enabled too." | last | trim }}
---
{{ include "sheaf.binding" (list . "moves" $served $kind) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "sheaf.roleMetadata" (list . "webhook" "") | nindent 2 }}
rules:
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [nodes]
  verbs: [get]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  verbs: [list, watch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [{{ $name }}.{{ .Release.Namespace }}]
  verbs: [update, patch]
{{- if .Values.crds.install }}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [podmoves.sheaf.dev]
  verbs: [update, patch]
{{- end }}
---
{{ include "sheaf.binding" (list . "webhook" "" "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "sheaf.roleMetadata" (list . "certificate" .Release.Namespace) | nindent 2 }}
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ $name }}]
  verbs: [update]
---
{{ include "sheaf.binding" (list . "certificate" .Release.Namespace "Role") }}
{{- end }}
