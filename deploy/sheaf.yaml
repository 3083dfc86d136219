# Generated from deploy/chart by `make generate`. DO NOT EDIT.
apiVersion: v1
kind: Namespace
metadata:
  name: sheaf-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sheaf
  namespace: "sheaf-system"
  labels:
    app.kubernetes.io/name: sheaf
    app.kubernetes.io/instance: "sheaf"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: sheaf
      app.kubernetes.io/instance: "sheaf"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sheaf
  namespace: "sheaf-system"
  labels:
    app.kubernetes.io/name: sheaf
    app.kubernetes.io/instance: "sheaf"
    app.kubernetes.io/version: "0.1.0"
---
# What the controller may do in the namespaces that it serves.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sheaf:sheaf-system:controller
  labels:
    app.kubernetes.io/name: sheaf
    app.kubernetes.io/instance: "sheaf"
    app.kubernetes.io/version: "0.1.0"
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
---
# The opted-in kinds. Every release gathers the same roles, so none puts its own rights here.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sheaf:sheaf-system:opted-in
  labels:
    app.kubernetes.io/name: sheaf
    app.kubernetes.io/instance: "sheaf"
    app.kubernetes.io/version: "0.1.0"
aggregationRule:
  clusterRoleSelectors:
  - matchLabels:
      sheaf.dev/aggregate-to-controller: "true"
---
# The cluster-scoped kinds, which no Role can grant.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sheaf:sheaf-system:cluster
  labels:
    app.kubernetes.io/name: sheaf
    app.kubernetes.io/instance: "sheaf"
    app.kubernetes.io/version: "0.1.0"
rules:
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch]
# RBAC cannot confine create to a name.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [create]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [bundles.sheaf.dev]
  verbs: [update, patch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [list, watch]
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
---
# A Bundle may declare Secrets, which the view role must not read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sheaf:sheaf-system:view
  labels:
    app.kubernetes.io/name: sheaf
    app.kubernetes.io/instance: "sheaf"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [sheaf.dev]
  resources: [podmoves]
  verbs: [get, list, watch]
---
# No user writes bundles/status: it lists what the controller will delete.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sheaf:sheaf-system:edit
  labels:
    app.kubernetes.io/name: sheaf
    app.kubernetes.io/instance: "sheaf"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [sheaf.dev]
  resources: [bundles]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [sheaf.dev]
  resources: [bundles/status]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sheaf:sheaf-system:controller
  labels:
    app.kubernetes.io/name: sheaf
    app.kubernetes.io/instance: "sheaf"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sheaf:sheaf-system:controller
subjects:
- kind: ServiceAccount
  name: sheaf
  namespace: "sheaf-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sheaf:sheaf-system:opted-in
  labels:
    app.kubernetes.io/name: sheaf
    app.kubernetes.io/instance: "sheaf"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sheaf:sheaf-system:opted-in
subjects:
- kind: ServiceAccount
  name: sheaf
  namespace: "sheaf-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sheaf:sheaf-system:cluster
  labels:
    app.kubernetes.io/name: sheaf
    app.kubernetes.io/instance: "sheaf"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sheaf:sheaf-system:cluster
subjects:
- kind: ServiceAccount
  name: sheaf
  namespace: "sheaf-system"
---
# The Lease, and the event that announces a new leader.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sheaf:sheaf-system:leader-election
  namespace: "sheaf-system"
  labels:
    app.kubernetes.io/name: sheaf
    app.kubernetes.io/instance: "sheaf"
    app.kubernetes.io/version: "0.1.0"
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sheaf:sheaf-system:leader-election
  namespace: "sheaf-system"
  labels:
    app.kubernetes.io/name: sheaf
    app.kubernetes.io/instance: "sheaf"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sheaf:sheaf-system:leader-election
subjects:
- kind: ServiceAccount
  name: sheaf
  namespace: "sheaf-system"
---
apiVersion: v1
kind: Service
metadata:
  name: sheaf
  namespace: "sheaf-system"
  labels:
    app.kubernetes.io/name: sheaf
    app.kubernetes.io/instance: "sheaf"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: sheaf
    app.kubernetes.io/instance: "sheaf"
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sheaf
  namespace: "sheaf-system"
  labels:
    app.kubernetes.io/name: sheaf
    app.kubernetes.io/instance: "sheaf"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: sheaf
      app.kubernetes.io/instance: "sheaf"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: sheaf
        app.kubernetes.io/name: sheaf
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: sheaf
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: controller
        image: "sheaf:0.1.0"
        imagePullPolicy: IfNotPresent
        args:
        - controller
        - --leader-elect
        - --workers=16
        - --log-level=info
        - --install-crds=true
        env:
        - name: GOMEMLIMIT
          valueFrom:
            resourceFieldRef: {resource: limits.memory}
        ports:
        - {name: metrics, containerPort: 8080}
        - {name: probes, containerPort: 8081}
        # Nothing listens until the CRDs are Established, which may take a minute.
        startupProbe:
          httpGet: {path: /healthz, port: probes}
          periodSeconds: 2
          failureThreshold: 45
        livenessProbe:
          httpGet: {path: /healthz, port: probes}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: probes}
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          limits:
            memory: 2Gi
          requests:
            cpu: 100m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
      # A preference, so that one node can hold every replica.
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: sheaf
            app.kubernetes.io/instance: "sheaf"
      nodeSelector:
        kubernetes.io/os: linux
