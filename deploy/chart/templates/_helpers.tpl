{{/* The name of the release's objects in its own namespace. */}}
{{- define "sheaf.name" -}}
{{ if contains "sheaf" .Release.Name }}{{ .Release.Name }}{{ else }}sheaf-{{ .Release.Name }}{{ end }}
{{- end }}

{{/* The prefix of each role name. It includes the namespace, because releases in two namespaces can have the same name. */}}
{{- define "sheaf.rolePrefix" -}}
{{ include "sheaf.name" . }}:{{ .Release.Namespace }}
{{- end }}

{{- define "sheaf.selector" -}}
app.kubernetes.io/name: sheaf
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sheaf.labels" -}}
{{ include "sheaf.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The metadata of an object in the release's namespace. */}}
{{- define "sheaf.metadata" -}}
name: {{ include "sheaf.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "sheaf.labels" . | nindent 2 }}
{{- end }}

{{/* The metadata of a role or binding. Takes (list $ suffix namespace). An empty namespace means cluster scope. */}}
{{- define "sheaf.roleMetadata" -}}
{{- $root := index . 0 -}}
name: {{ include "sheaf.rolePrefix" $root }}:{{ index . 1 }}
{{- with index . 2 }}
namespace: {{ quote . }}
{{- end }}
labels:
  {{- include "sheaf.labels" $root | nindent 2 }}
{{- end }}

{{/* Binds a role to the controller. Takes (list $ suffix namespace roleKind). */}}
{{- define "sheaf.binding" -}}
{{- $root := index . 0 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if index . 2 }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  {{- include "sheaf.roleMetadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 3 }}
  name: {{ include "sheaf.rolePrefix" $root }}:{{ index . 1 }}
subjects:
- kind: ServiceAccount
  name: {{ include "sheaf.name" $root }}
  namespace: {{ $root.Release.Namespace | quote }}
{{- end }}

{{/* The name of the webhook's Service and Secret. */}}
{{- define "sheaf.surgeName" -}}
{{ include "sheaf.name" . | trunc 57 | trimSuffix "-" }}-surge
{{- end }}
