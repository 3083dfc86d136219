# No image is published: build one with `make image`, and name it here.
image:
  repository: sheaf
  tag: ""      # default: the chart's appVersion
  digest: ""   # sha256:...; wins over the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []   # - name: pull-secret

# One replica leads, and the others stand by.
replicas: 2

# Serve this namespace alone, with rights in no other. Empty serves all.
watchNamespace: ""
# Serve only the Bundles that match this label selector, as one shard.
bundleSelector: ""
# The account, in each Bundle's namespace, of Bundles that name none.
defaultServiceAccount: ""
# Bundles reconciled at once.
workers: 16
logLevel: info

drain:
  # Serve NodeDrains, with the rights of drain-rules.yaml across the cluster. For one shard only.
  enabled: false

crds:
  # False only checks Sheaf's CRDs, and withholds the right to write them.
  install: true
  annotations: {}

rbac:
  # False withholds what Bundles with a service account need: impersonation,
  # and watching the built-in kinds that only they can use.
  impersonate: true
  # Add Bundles to the standard view, edit and admin roles.
  userRoles: true

# Both need the Prometheus operator. Give the labels that your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:   # reads what the ServiceMonitor scrapes
  enabled: false
  labels: {}

# Memory grows with the objects managed, so there is no limit by default.
resources:
  requests: {cpu: 100m, memory: 128Mi}

podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
