{{- if .Values.drain.enabled -}}
# A node can run pods of any namespace, so watchNamespace does not limit this role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "sheaf.roleMetadata" (list . "drain" "") | nindent 2 }}
rules:
{{ .Files.Get "drain-rules.yaml" | trim }}
{{- if .Values.crds.install }}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [nodedrains.sheaf.dev, podmoves.sheaf.dev]
  verbs: [update, patch]
{{- end }}
---
{{ include "sheaf.binding" (list . "drain" "" "ClusterRole") }}
{{- end }}
