{{- if .Values.rbac.userRoles -}}
# A Bundle may declare Secrets, which the view role must not read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "sheaf.roleMetadata" (list . "view" "") | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [sheaf.dev]
  resources: [{{ if .Values.rbac.viewBundles }}bundles, bundles/status, {{ end }}podmoves]
  verbs: [get, list, watch]
---
# No user writes bundles/status: it lists what the controller will delete.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "sheaf.roleMetadata" (list . "edit" "") | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [sheaf.dev]
  resources: [bundles]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [sheaf.dev]
  resources: [bundles/status]
  verbs: [get, list, watch]
{{- end }}
