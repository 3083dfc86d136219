# Readiness rules for kinds that the default misjudges. Conditions about an
# earlier generation are removed before a rule runs. "until" is for messages.
# A row without "kinds" is for every kind of its groups, and the first row that matches counts.

- groups: [gateway.networking.k8s.io, gateway.networking.x-k8s.io]
  kinds: [GatewayClass, XMesh]
  until: it is Accepted
  ready: self.status.conditions.exists(c, c.type == "Accepted" && c.status == "True")

- groups: [gateway.networking.k8s.io, gateway.networking.x-k8s.io]
  kinds: [Gateway, ListenerSet, XListenerSet]
  until: it is Accepted and Programmed, and no listener reports a problem
  ready: >-
    ["Accepted", "Programmed"].all(t, self.status.conditions.exists(c, c.type == t && c.status == "True")) &&
    !self.status.?listeners.orValue([]).exists(l, l.?conditions.orValue([]).exists(c,
    c.type in ["Accepted", "ResolvedRefs", "Programmed"] && c.status == "False" || c.type == "Conflicted" && c.status == "True"))

# Some implementations fill in the parent's namespace, and some leave it out.
- groups: [gateway.networking.k8s.io]
  kinds: [HTTPRoute, GRPCRoute, TLSRoute, TCPRoute, UDPRoute]
  until: each parent has accepted it and resolved its references
  ready: >-
    self.spec.?parentRefs.orValue([]).all(ref, self.status.parents.exists(p,
    p.parentRef.name == ref.name &&
    p.parentRef.?kind.orValue("Gateway") == ref.?kind.orValue("Gateway") &&
    p.parentRef[?"namespace"].orValue(self.metadata["namespace"]) == ref[?"namespace"].orValue(self.metadata["namespace"]) &&
    p.parentRef.?sectionName.orValue("") == ref.?sectionName.orValue("") &&
    p.conditions.exists(c, c.type == "Accepted" && c.status == "True") &&
    !p.conditions.exists(c, c.type == "ResolvedRefs" && c.status == "False")))

# These get a status only once a route uses them, and that route may wait for them.
- groups: [gateway.networking.k8s.io, gateway.networking.x-k8s.io]
  kinds: [BackendTLSPolicy, XBackendTrafficPolicy, XBackend]
  until: no Gateway rejects it
  ready: >-
    !(self.?status.?ancestors.orValue([]) + self.?status.?parents.orValue([])).exists(a,
    a.?conditions.orValue([]).exists(c, c.type in ["Accepted", "ResolvedRefs"] && c.status == "False"))

- groups: [monitoring.coreos.com]
  kinds: [Prometheus, PrometheusAgent, Alertmanager, ThanosRuler]
  until: it is Reconciled and Available
  ready: >-
    ["Reconciled", "Available"].all(t, self.status.conditions.exists(c, c.type == t && c.status == "True"))

# These have no status unless the operator is set to report one, and a workload selects them.
- groups: [monitoring.coreos.com]
  kinds: [ServiceMonitor, PodMonitor, Probe, ScrapeConfig, PrometheusRule, AlertmanagerConfig]
  until: no workload rejects it
  ready: >-
    !self.?status.?bindings.orValue([]).exists(b,
    b.?conditions.orValue([]).exists(c, c.type == "Accepted" && c.status == "False"))

- groups: [postgresql.cnpg.io]
  kinds: [Backup]
  ready: self.status.phase == "completed"
  failed: self.status.phase == "failed"

- groups: [postgresql.cnpg.io]
  kinds: [Database, DatabaseRole, Publication, Subscription]
  until: it is applied
  ready: self.status.applied

# Earlier versions of the operator report no phase.
- groups: [postgresql.cnpg.io]
  kinds: [Pooler]
  until: it has all its instances
  ready: >-
    self.status.?instances.orValue(0) >= self.spec.?instances.orValue(1) && self.status.?phase.orValue("active") in ["active", "paused"]
  failed: self.status.phase == "failed"

- groups: [pkg.crossplane.io]
  kinds: [Provider, Configuration, Function]
  until: it is Installed and Healthy
  ready: >-
    ["Installed", "Healthy"].all(t, self.status.conditions.exists(c, c.type == t && c.status == "True"))

- groups: [apiextensions.crossplane.io]
  kinds: [CompositeResourceDefinition]
  until: it is Established, and any claim is Offered
  ready: >-
    (has(self.spec.claimNames) ? ["Established", "Offered"] : ["Established"]).all(t,
    self.status.conditions.exists(c, c.type == t && c.status == "True"))

# These have room for conditions, which few providers fill.
- groups: ["*.crossplane.io", "*.upbound.io"]
  kinds: [ProviderConfig, ClusterProviderConfig]
  until: it is Ready
  ready: >-
    !self.?status.?conditions.orValue([]).exists(c, c.type == "Ready" && c.status != "True")

- groups: [cert-manager.io]
  kinds: [CertificateRequest]
  failed: self.status.conditions.exists(c, c.type == "Ready" && c.reason in ["Failed", "Denied"])

# Istio reports no readiness.
- groups: [networking.istio.io, security.istio.io, telemetry.istio.io, extensions.istio.io]
  until: it exists
  ready: "true"

- groups: [argoproj.io]
  kinds: [Rollout]
  until: it is Healthy
  ready: self.status.phase == "Healthy"
  failed: self.status.phase == "Degraded"

- groups: [argoproj.io]
  kinds: [Application]
  until: it is Synced and Healthy
  ready: self.status.sync.status == "Synced" && self.status.health.status == "Healthy"
  failed: self.status.health.status == "Degraded"

- groups: [argoproj.io]
  kinds: [ApplicationSet]
  until: its Applications are up to date
  ready: self.status.conditions.exists(c, c.type == "ResourcesUpToDate" && c.status == "True")
  failed: self.status.conditions.exists(c, c.type == "ErrorOccurred" && c.status == "True")

- groups: [argoproj.io]
  kinds: [Workflow]
  until: it has Succeeded
  ready: self.status.phase == "Succeeded"
  failed: self.status.phase in ["Failed", "Error"]

- groups: [bitnami.com]
  kinds: [SealedSecret]
  until: it is Synced
  ready: self.status.conditions.exists(c, c.type == "Synced" && c.status == "True")
  failed: self.status.conditions.exists(c, c.type == "Synced" && c.status == "False")

- groups: [trust.cert-manager.io, trust-manager.io]
  kinds: [Bundle, ClusterBundle]
  until: it is Synced
  ready: self.status.conditions.exists(c, c.type == "Synced" && c.status == "True")

# A pool has no Ready condition. Its Kafka reports on its pods, and cannot start without it.
- groups: [kafka.strimzi.io]
  kinds: [KafkaNodePool]
  until: it exists
  ready: "true"

- groups: [kafka.strimzi.io]
  failed: self.status.conditions.exists(c, c.type == "NotReady" && c.status == "True" && c.?reason.orValue("") != "Creating")

# No controller reconciles a repository of type oci.
- groups: [source.toolkit.fluxcd.io]
  kinds: [HelmRepository]
  until: it is Ready, or is of type oci
  ready: self.spec.?type.orValue("") == "oci" || self.status.conditions.exists(c, c.type == "Ready" && c.status == "True")
  failed: self.spec.?type.orValue("") != "oci" && self.status.conditions.exists(c, c.type == "Stalled" && c.status == "True")

# A cluster with one node stays yellow, because its replica shards have no place.
- groups: [elasticsearch.k8s.elastic.co]
  kinds: [Elasticsearch]
  until: it is Ready, and its health is green or yellow
  ready: self.status.phase == "Ready" && self.status.health in ["green", "yellow"]
  failed: self.status.phase in ["Invalid", "Stalled"]

- groups: [kibana.k8s.elastic.co]
  kinds: [Kibana]
  until: its health is green
  ready: self.status.health == "green"

- groups: [rabbitmq.com]
  kinds: [RabbitmqCluster]
  until: it is reconciled and available, and all its replicas are ready
  ready: >-
    ["ReconcileSuccess", "ClusterAvailable", "AllReplicasReady"].all(t, self.status.conditions.exists(c, c.type == t && c.status == "True"))

- groups: [postgres-operator.crunchydata.com]
  kinds: [PostgresCluster]
  until: all its instances are ready and up to date
  ready: >-
    self.spec.?shutdown.orValue(false) ||
    self.status.instances.all(i, i.?readyReplicas.orValue(0) == i.?replicas.orValue(0) && i.?updatedReplicas.orValue(0) == i.?replicas.orValue(0)) &&
    self.status.instances.map(i, int(i.?replicas.orValue(0))).sum() == self.spec.instances.map(i, int(i.?replicas.orValue(1))).sum()

- groups: [acid.zalan.do]
  kinds: [postgresql]
  until: it is Running
  ready: self.status.PostgresClusterStatus == "Running"
  failed: self.status.PostgresClusterStatus in ["CreateFailed", "UpdateFailed", "SyncFailed", "Invalid"]

# A recommendation needs running pods and their history, so nothing waits for one.
- groups: [autoscaling.k8s.io]
  kinds: [VerticalPodAutoscaler]
  until: it exists
  ready: "true"
  failed: self.status.conditions.exists(c, c.type == "ConfigUnsupported" && c.status == "True")

# Earlier versions of Cilium report nothing on a policy.
- groups: [cilium.io]
  kinds: [CiliumNetworkPolicy, CiliumClusterwideNetworkPolicy]
  until: it exists
  ready: "true"
  failed: self.status.conditions.exists(c, c.type == "Valid" && c.status == "False")

# Cluster API reports Ready in v1beta1, and these conditions in v1beta2.
- groups: [cluster.x-k8s.io, controlplane.cluster.x-k8s.io]
  kinds: [Cluster, MachineDeployment, MachinePool, KubeadmControlPlane]
  until: it is Available
  ready: >-
    self.status.conditions.exists(c, c.type == (self.apiVersion.endsWith("/v1beta1") ? "Ready" : "Available") && c.status == "True")

- groups: [cluster.x-k8s.io, addons.cluster.x-k8s.io]
  kinds: [MachineSet, ClusterClass, ClusterResourceSet]
  until: its machines, variables or resources are ready
  ready: >-
    self.status.conditions.exists(c, c.type in ["MachinesReady", "VariablesReady", "VariablesReconciled", "ResourcesApplied"] && c.status == "True")

- groups: [cluster.x-k8s.io]
  kinds: [MachineHealthCheck]
  until: it exists
  ready: "true"

- groups: [tekton.dev]
  kinds: [TaskRun, PipelineRun, CustomRun]
  until: it has Succeeded
  ready: self.status.conditions.exists(c, c.type == "Succeeded" && c.status == "True")
  failed: self.status.conditions.exists(c, c.type == "Succeeded" && c.status == "False")

- groups: [kubevirt.io]
  kinds: [VirtualMachine]
  until: it is Ready, or is Stopped and not meant to run
  ready: >-
    self.status.printableStatus == "Stopped" && !self.spec.?running.orValue(false) &&
    self.spec.?runStrategy.orValue("Halted") in ["Halted", "Manual"] ||
    self.status.conditions.exists(c, c.type == "Ready" && c.status == "True")
  failed: self.status.printableStatus in ["CrashLoopBackOff", "DataVolumeError"]

- groups: [velero.io]
  kinds: [Backup, Restore]
  until: it is Completed
  ready: self.status.phase == "Completed"
  failed: self.status.phase in ["Failed", "PartiallyFailed", "FailedValidation"]

- groups: [policies.kyverno.io]
  kinds: [ValidatingPolicy, MutatingPolicy, ImageValidatingPolicy, NamespacedValidatingPolicy, NamespacedMutatingPolicy, NamespacedImageValidatingPolicy]
  until: it is ready
  ready: self.status.conditionStatus.ready

- groups: ["*.services.k8s.aws"]
  until: it is synced
  ready: self.status.conditions.exists(c, c.type == "ACK.ResourceSynced" && c.status == "True")
  failed: self.status.conditions.exists(c, c.type == "ACK.Terminal" && c.status == "True")

- groups: ["*.cnrm.cloud.google.com"]
  failed: >-
    self.status.conditions.exists(c, c.type == "Ready" && c.status == "False" &&
    c.reason in ["CreateFailed", "UpdateFailed", "DependencyInvalid", "ManagementConflict"])

- groups: ["*.azure.com"]
  failed: self.status.conditions.exists(c, c.type == "Ready" && c.status == "False" && c.severity == "Error")
