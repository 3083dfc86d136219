{{- $served := .Values.watchNamespace }}
{{- $kind := empty $served | ternary "ClusterRole" "Role" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "sheaf.metadata" . | nindent 2 }}
---
# What the controller may do in the namespaces that it serves.
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- include "sheaf.roleMetadata" (list . "controller" $served) | nindent 2 }}
rules:
- apiGroups: [sheaf.dev]
  resources: [bundles]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [sheaf.dev]
  resources: [bundles/status]
  verbs: [update]
- apiGroups: [sheaf.dev]
  resources: [podmoves]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
# The built-in kinds that any Bundle may manage.
- apiGroups: [""]
  resources: [configmaps, persistentvolumeclaims, pods, replicationcontrollers, secrets, serviceaccounts, services]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [apps]
  resources: [daemonsets, deployments, replicasets, statefulsets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [batch]
  resources: [cronjobs, jobs]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [networking.k8s.io]
  resources: [ingresses, networkpolicies]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, patch, delete]
{{- if .Values.rbac.impersonate }}
# A Bundle with a service account writes as that account; the controller only watches.
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [impersonate]
- apiGroups: [""]
  resources: [endpoints, events, limitranges, podtemplates, resourcequotas]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [list, watch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims, resourceclaimtemplates]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [csistoragecapacities]
  verbs: [list, watch]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings, roles]
  verbs: [list, watch]
{{- end }}
---
{{ include "sheaf.binding" (list . "controller" $served $kind) }}
---
# The opted-in kinds. Every release gathers the same roles, so none puts its own rights here.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "sheaf.roleMetadata" (list . "opted-in" "") | nindent 2 }}
aggregationRule:
  clusterRoleSelectors:
  - matchLabels:
      sheaf.dev/aggregate-to-controller: "true"
---
{{ include "sheaf.binding" (list . "opted-in" $served "ClusterRole") }}
---
# The cluster-scoped kinds, which no Role can grant.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "sheaf.roleMetadata" (list . "cluster" "") | nindent 2 }}
rules:
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch]
{{- if .Values.crds.install }}
# RBAC cannot confine create to a name.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [create]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [bundles.sheaf.dev]
  verbs: [update, patch]
{{- end }}
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [list, watch]
{{- if and .Values.rbac.impersonate (not $served) }}
# Watched for Bundles that write as a service account.
- apiGroups: [""]
  resources: [namespaces, nodes, persistentvolumes]
  verbs: [list, watch]
- apiGroups: [admissionregistration.k8s.io]
  resources:
  - mutatingadmissionpolicies
  - mutatingadmissionpolicybindings
  - mutatingwebhookconfigurations
  - validatingadmissionpolicies
  - validatingadmissionpolicybindings
  - validatingwebhookconfigurations
  verbs: [list, watch]
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  verbs: [list, watch]
- apiGroups: [networking.k8s.io]
  resources: [ingressclasses, ipaddresses, servicecidrs]
  verbs: [list, watch]
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests, clustertrustbundles, podcertificaterequests]
  verbs: [list, watch]
- apiGroups: [flowcontrol.apiserver.k8s.io]
  resources: [flowschemas, prioritylevelconfigurations]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, devicetaintrules, resourceslices]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [csidrivers, csinodes, volumeattachments, volumeattributesclasses]
  verbs: [list, watch]
- apiGroups: [storagemigration.k8s.io]
  resources: [storageversionmigrations]
  verbs: [list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [list, watch]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterrolebindings, clusterroles]
  verbs: [list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [list, watch]
{{- end }}
---
{{ include "sheaf.binding" (list . "cluster" "" "ClusterRole") }}
---
# The Lease, and the event that announces a new leader.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "sheaf.roleMetadata" (list . "leader-election" .Release.Namespace) | nindent 2 }}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
---
{{ include "sheaf.binding" (list . "leader-election" .Release.Namespace "Role") }}
