{{- if .Values.templates.enabled -}}
{{- $groups := .Values.templates.groups }}
{{- if or .Values.watchNamespace .Values.bundleSelector }}
{{- fail "templates.enabled cannot be combined with watchNamespace or bundleSelector, because a rollout must see every instance and its Bundle" }}
{{- end }}
{{- range $groups }}
{{- if or (eq . "sheaf.dev") (hasSuffix ".k8s.io" .) }}{{ fail (printf "templates.groups: %s is reserved" .) }}{{ end }}
{{- end -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "sheaf.roleMetadata" (list . "templates" "") | nindent 2 }}
rules:
- apiGroups: [sheaf.dev]
  resources: [bundletemplates]
  verbs: [get, list, watch, patch]
- apiGroups: [sheaf.dev]
  resources: [bundletemplates/status, bundles]
  verbs: [update]
- apiGroups: [sheaf.dev]
  resources: [bundletemplaterevisions]
  verbs: [get, list, watch, create, patch, delete]
# For a rollout that selects by the labels of namespaces.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
# RBAC cannot confine these to a group.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [create, update]
# The instances, their status, and those that a Bundle declares.
- apiGroups: {{ toJson $groups }}
  resources: ["*"]
  verbs: [get, list, watch, create, update, patch, delete]
---
{{ include "sheaf.binding" (list . "templates" "" "ClusterRole") }}
{{- if .Values.rbac.userRoles }}
{{- if .Values.rbac.viewBundles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "sheaf.roleMetadata" (list . "view-instances" "") | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: {{ toJson $groups }}
  resources: ["*"]
  verbs: [get, list, watch]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "sheaf.roleMetadata" (list . "edit-instances" "") | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: {{ toJson $groups }}
  resources: ["*"]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- $policy := printf "%s.%s.instance-status" (include "sheaf.name" .) .Release.Namespace }}
---
# The "*" above includes the status, which says what revision an instance runs. RBAC cannot leave that out.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $policy }}
  labels:
    {{- include "sheaf.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
    - apiGroups: {{ toJson $groups }}
      apiVersions: ["*"]
      resources: ["*/status"]
      operations: [UPDATE]
  validations:
  - expression: authorizer.group("sheaf.dev").resource("bundletemplates").subresource("status").check("update").allowed()
    reason: Forbidden
    message: only Sheaf writes the status of an instance; to choose a revision, use the annotation sheaf.dev/template-revision
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $policy }}
  labels:
    {{- include "sheaf.labels" . | nindent 4 }}
spec:
  policyName: {{ $policy }}
  validationActions: [Deny]
{{- end }}
{{- end }}
{{- end }}
