# The classes of well-known custom kinds. The first row that matches counts, a row without "kinds" is for every
# kind of its groups, and * matches any text. "expires" marks a kind whose objects run once and are later removed by design.

# Runs and backups
- {class: Data, expires: true, groups: [velero.io], kinds: [Backup]}
- {class: Data, expires: true, groups: [postgresql.cnpg.io, k8s.mariadb.com, "*.percona.com"], kinds: ["Backup", "PhysicalBackup", "Percona*Backup"]}
- {class: Stateless, expires: true, groups: [velero.io], kinds: [Restore]}
- {class: Stateless, expires: true, groups: [argoproj.io], kinds: [Workflow]}
- {class: Stateless, expires: true, groups: [tekton.dev], kinds: [TaskRun, PipelineRun, CustomRun]}

# What stands beside a database, a queue or a cloud resource, and holds nothing itself
- {class: Stateless, groups: [postgresql.cnpg.io], kinds: [Pooler, ImageCatalog, ClusterImageCatalog]}
- {class: Stateless, groups: [kafka.strimzi.io], kinds: [KafkaConnect, KafkaBridge, KafkaMirrorMaker2, KafkaRebalance]}
- {class: Stateless, groups: [rabbitmq.com], kinds: [Binding, Permission, TopicPermission, Policy, OperatorPolicy]}
- {class: Stateless, groups: [snapshot.storage.k8s.io, groupsnapshot.storage.k8s.io], kinds: ["*Class"]}
- {class: Stateless, groups: ["*cluster.x-k8s.io"], kinds: [MachineHealthCheck, "*Template"]}
- {class: Stateless, groups: [services.k8s.aws], kinds: [FieldExport]}
- {class: Stateless, groups: [apiextensions.crossplane.io], kinds: [Composition, EnvironmentConfig]}
- {class: Stateless, groups: [pkg.crossplane.io], kinds: [Function, DeploymentRuntimeConfig, ImageConfig]}

# Databases
- class: Data
  groups:
  - postgresql.cnpg.io
  - acid.zalan.do
  - postgres-operator.crunchydata.com
  - stackgres.io
  - "*.percona.com"
  - k8s.mariadb.com
  - mysql.oracle.com
  - moco.cybozu.com
  - planetscale.com
  - pingcap.com
  - crdb.cockroachlabs.com
  - mongodbcommunity.mongodb.com
  - mongodb.com
  - atlas.mongodb.com
  - couchbase.com
  - cassandra.datastax.com
  - k8ssandra.io
  - scylla.scylladb.com
  - clickhouse.altinity.com
  - clickhouse-keeper.altinity.com
  - elasticsearch.k8s.elastic.co
  - opensearch.opster.io
  - redis.redis.opstreelabs.in
  - databases.spotahome.com
  - app.redislabs.com
  - dragonflydb.io
  - kubedb.com
  - apps.kubeblocks.io
  - aiven.io
  - vault.banzaicloud.com

# Queues
- {class: Data, groups: [kafka.strimzi.io, rabbitmq.com, jetstream.nats.io, cluster.redpanda.com, platform.confluent.io, broker.amq.io]}

# Snapshots and storage
- class: Data
  groups: [snapshot.storage.k8s.io, groupsnapshot.storage.k8s.io, ceph.rook.io, longhorn.io, minio.min.io, objectbucket.io, objectstorage.k8s.io, cdi.kubevirt.io, snapshot.kubevirt.io]

# Machines
- {class: Data, groups: [kubevirt.io, pool.kubevirt.io], kinds: ["VirtualMachine*"]}
- {class: Data, groups: ["*cluster.x-k8s.io", machine.openshift.io, metal3.io, karpenter.sh, karpenter.k8s.aws]}

# Cloud resources, and the packages and definitions that take such resources with them
- class: Data
  groups: ["*.services.k8s.aws", "*.cnrm.cloud.google.com", "*.azure.com", "*.upbound.io", "*.crossplane.io", infra.contrib.fluxcd.io, app.terraform.io, pulumi.com]

# Routes
- class: Stateless
  groups: [gateway.networking.k8s.io, gateway.networking.x-k8s.io, gateway.envoyproxy.io, "*.istio.io", traefik.io, traefik.containo.us, projectcontour.io,
    route.openshift.io, configuration.konghq.com, k8s.nginx.org, getambassador.io, "*linkerd.io", externaldns.k8s.io]

# Policies
- {class: Stateless, groups: [cilium.io, "*projectcalico.org", policy.networking.k8s.io], kinds: ["*Policy"]}
- {class: Stateless, groups: [kyverno.io, policies.kyverno.io, constraints.gatekeeper.sh, mutations.gatekeeper.sh, autoscaling.k8s.io, keda.sh]}

# Certificates, and what copies a secret from elsewhere
- {class: Stateless, groups: [cert-manager.io, trust.cert-manager.io, trust-manager.io]}
- {class: Stateless, groups: [external-secrets.io], kinds: [ExternalSecret, ClusterExternalSecret, SecretStore, ClusterSecretStore]}
- {class: Stateless, groups: [bitnami.com], kinds: [SealedSecret]}

# Monitors
- {class: Stateless, groups: [monitoring.coreos.com], kinds: [ServiceMonitor, PodMonitor, Probe, ScrapeConfig, PrometheusRule, AlertmanagerConfig]}
- {class: Stateless, groups: [operator.victoriametrics.com], kinds: ["VM*Scrape", VMProbe, VMRule]}
- {class: Stateless, groups: [grafana.integreatly.org], kinds: [GrafanaDashboard, GrafanaDatasource]}
