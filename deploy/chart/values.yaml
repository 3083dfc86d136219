# There is no published image. Build one with `make image`, and set its name here.
image:
  repository: sheaf
  tag: ""      # The default is the chart's appVersion.
  digest: ""   # A digest (sha256:...) takes precedence over the tag.
  pullPolicy: IfNotPresent
imagePullSecrets: []   # For example: [{name: pull-secret}]

# One replica is the leader, and the others are on standby.
replicas: 2

# Reconcile only the Bundles in this namespace, and give the controller no permissions
# for Bundles or their objects in other namespaces. If empty, reconcile all namespaces.
watchNamespace: ""
# Reconcile only the Bundles that match this label selector. Use this for sharding.
bundleSelector: ""
# The service account for Bundles that do not set one. It is looked up in each Bundle's namespace.
# A Bundle can then name another account only if that has the annotation sheaf.dev/allow-bundles: "true".
defaultServiceAccount: ""
# The number of Bundles that are reconciled at the same time.
workers: 16
logLevel: info

drain:
  # Reconcile NodeDrains. This grants the permissions in drain-rules.yaml for the
  # whole cluster. If you run several shards, enable this for only one of them.
  enabled: false

surge:
  # Replace a protected Deployment's pod before anyone evicts it. This registers a
  # webhook on evictions. If you run several shards, enable this for only one of them.
  enabled: false
  # How long an eviction waits for the replacement.
  timeout: 10m
  # How many moves one user's evictions may have under way, from nodes that are not cordoned or tainted.
  maxPerRequester: 1
  # The webhook's port in the pod. The default firewall of a private GKE cluster lets the API server reach only 443 and 10250.
  port: 9443
  # Annotations for the ValidatingWebhookConfiguration. On AKS, set admissions.enforcer/disabled: "true" to cover kube-system.
  annotations: {}

templates:
  # Serve BundleTemplates. This lets the controller update any CustomResourceDefinition.
  # It cannot be combined with watchNamespace or bundleSelector.
  enabled: false
  # The API groups that templates may use. Use them for nothing else: the controller, and
  # the standard edit role, get permissions for every kind in them.
  groups: [apps.sheaf.dev]

crds:
  # If false, the controller only checks Sheaf's CRDs, and has no permission to write them.
  install: true
  annotations: {}

rbac:
  # If false, the controller lacks the permissions that Bundles with a service account
  # need: to impersonate, and to watch the built-in kinds that only those Bundles can use.
  impersonate: true
  # Add permissions for Bundles and instances to the standard edit and admin roles, and let view read PodMoves.
  userRoles: true
  # If true, the view role can read Bundles and instances, and so any Secret that is written in them.
  viewBundles: false

# The ServiceMonitor and the PrometheusRule need the Prometheus operator.
# Set the labels that your Prometheus uses to select them.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:   # The alerts use the metrics that the ServiceMonitor scrapes.
  enabled: false
  labels: {}

# The memory limit leaves room for 10,000 Bundles; docs/install.md says how to size it. GOMEMLIMIT follows it.
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 2Gi}

podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
