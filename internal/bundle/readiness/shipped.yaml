# Readiness rules for kinds that the default misjudges. Conditions about an earlier generation are removed before a rule runs.
# A row without "kinds" is for every kind of its groups, and the first row that matches counts.
#   conditions  These must all be True, and "ready" must hold too if there is one.
#   until       "ready" in words, for messages.
#   generation  "lastSuccess" if the operator sets observedGeneration only after a success, or "unrelated" if it means something else.
- {groups: [gateway.networking.k8s.io, gateway.networking.x-k8s.io], kinds: [GatewayClass, XMesh], conditions: [Accepted]}
- groups: [gateway.networking.k8s.io, gateway.networking.x-k8s.io]
  kinds: [Gateway, ListenerSet, XListenerSet]
  conditions: [Accepted, Programmed]
  until: no listener or reference has a problem
  ready: >-
    !self.status.conditions.exists(c, c.type == "ResolvedRefs" && c.status == "False") &&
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
    !p.conditions.exists(c, c.type in ["ResolvedRefs", "Programmed"] && c.status == "False")))

# These get a status only once a route uses them, and that route may wait for them.
- groups: [gateway.networking.k8s.io, gateway.networking.x-k8s.io]
  kinds: [BackendTLSPolicy, XBackendTrafficPolicy, XBackend]
  until: each Gateway that reports on it accepts it
  ready: >-
    (self.?status.?ancestors.orValue([]) + self.?status.?parents.orValue([])).all(a,
    a.conditions.exists(c, c.type == "Accepted" && c.status == "True") && !a.conditions.exists(c, c.type == "ResolvedRefs" && c.status == "False"))

- groups: [monitoring.coreos.com]
  kinds: [Prometheus, PrometheusAgent, Alertmanager, ThanosRuler]
  conditions: [Reconciled, Available]

# These have no status unless the operator is set to report one, and a workload selects them.
- groups: [monitoring.coreos.com]
  kinds: [ServiceMonitor, PodMonitor, Probe, ScrapeConfig, PrometheusRule, AlertmanagerConfig]
  until: no workload rejects it
  ready: >-
    !self.?status.?bindings.orValue([]).exists(b,
    b.?conditions.orValue([]).exists(c, c.type == "Accepted" && c.status == "False"))

# Ready stays true while a change is rolled out, and the phase does not.
- groups: [postgresql.cnpg.io]
  kinds: [Cluster]
  conditions: [Ready]
  until: its phase is healthy
  ready: self.status.?phase.orValue("healthy state").endsWith("healthy state")
  failed: self.status.phase.matches("unrecoverable|unknown plugin|invalid image catalog|missing architecture binary")
- groups: [postgresql.cnpg.io]
  kinds: [Backup]
  ready: self.status.phase == "completed"
  failed: self.status.phase == "failed"

- groups: [postgresql.cnpg.io]
  kinds: [Database, DatabaseRole, Publication, Subscription]
  until: it is applied
  ready: self.status.applied

# Earlier versions of the operator report no phase. No version counts the ready pods, so a Bundle cannot wait for those.
- groups: [postgresql.cnpg.io]
  kinds: [Pooler]
  until: it has all its instances
  ready: >-
    self.status.?instances.orValue(0) >= self.spec.?instances.orValue(1) && self.status.?phase.orValue("active") in ["active", "paused"]
  failed: self.status.phase == "failed"
- groups: [pkg.crossplane.io]
  kinds: [Provider, Configuration, Function]
  conditions: [Installed, Healthy]
- groups: [pkg.crossplane.io]
  kinds: [ProviderRevision, ConfigurationRevision, FunctionRevision]
  until: it is healthy
  ready: >-
    self.status.conditions.exists(c, c.type.endsWith("Healthy")) && self.status.conditions.all(c, !c.type.endsWith("Healthy") || c.status == "True")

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
  kinds: [AnalysisRun, Experiment]
  until: it is Successful
  ready: self.status.phase == "Successful"
  failed: self.status.phase in ["Failed", "Error"]
- groups: [argoproj.io]
  kinds: [CronWorkflow]
  until: it exists
  ready: "true"
  failed: self.status.conditions.exists(c, c.type in ["SpecError", "SubmissionError"] && c.status == "True")
- {groups: [argoproj.io], kinds: [EventBus], conditions: [Configured, Deployed]}
- {groups: [argoproj.io], kinds: [EventSource, Sensor], conditions: [Deployed]}

- groups: [argoproj.io]
  kinds: [Application]
  until: it is Synced and Healthy
  ready: self.status.sync.status == "Synced" && self.status.health.status == "Healthy"
  failed: self.status.health.status == "Degraded"

- groups: [argoproj.io]
  kinds: [ApplicationSet]
  conditions: [ResourcesUpToDate]
  until: no rollout is progressing
  ready: '!self.status.conditions.exists(c, c.type == "RolloutProgressing" && c.status == "True")'
  failed: self.status.conditions.exists(c, c.type == "ErrorOccurred" && c.status == "True")

- groups: [argoproj.io]
  kinds: [Workflow]
  until: it has Succeeded
  ready: self.status.phase == "Succeeded"
  failed: self.status.phase in ["Failed", "Error"]

- groups: [bitnami.com]
  kinds: [SealedSecret]
  failed: self.status.conditions.exists(c, c.type == "Synced" && c.status == "False")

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

- groups: [kibana.k8s.elastic.co, beat.k8s.elastic.co, agent.k8s.elastic.co, apm.k8s.elastic.co, logstash.k8s.elastic.co, enterprisesearch.k8s.elastic.co, maps.k8s.elastic.co]
  until: its health is green
  ready: self.status.health == "green"
- groups: [rabbitmq.com]
  kinds: [RabbitmqCluster]
  generation: lastSuccess
  conditions: [ReconcileSuccess, ClusterAvailable, AllReplicasReady]
  failed: self.status.conditions.exists(c, c.type == "ReconcileSuccess" && c.status == "False")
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

# Cluster API reports Ready before v1beta2, and Available since.
- groups: [cluster.x-k8s.io, controlplane.cluster.x-k8s.io]
  kinds: [Cluster, KubeadmControlPlane]
  failed: self.status.phase == "Failed" || self.status.conditions.exists(c, c.type == "Ready" && c.status == "False" && c.severity == "Error")
# A MachinePool has no Available condition in earlier releases of v1beta2, and a MachineSet with no machines is MachinesReady.
- groups: [cluster.x-k8s.io]
  kinds: [MachineDeployment, MachinePool, MachineSet]
  until: all its machines are ready
  ready: >-
    has(self.status) && self.status.?phase.orValue("Running") in ["Running", "Provisioned"] &&
    self.status.?readyReplicas.orValue(0) >= self.spec.?replicas.orValue(1) &&
    !self.status.?conditions.orValue([]).exists(c, c.type in ["Ready", "Available", "MachinesUpToDate"] && c.status == "False")
  failed: self.status.phase == "Failed"
- groups: [cluster.x-k8s.io, addons.cluster.x-k8s.io]
  kinds: [ClusterClass, ClusterResourceSet]
  until: its variables or resources are ready
  ready: self.status.conditions.exists(c, c.type in ["VariablesReady", "VariablesReconciled", "ResourcesApplied"] && c.status == "True")
- groups: [cluster.x-k8s.io]
  kinds: [MachineHealthCheck]
  until: it exists
  ready: "true"

- groups: [tekton.dev]
  kinds: [TaskRun, PipelineRun, CustomRun]
  conditions: [Succeeded]
  failed: self.status.conditions.exists(c, c.type == "Succeeded" && c.status == "False")

# Its observedGeneration is the one at which the machine last started.
- groups: [kubevirt.io]
  kinds: [VirtualMachine]
  generation: unrelated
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
- groups: [snapshot.storage.k8s.io, groupsnapshot.storage.k8s.io]
  kinds: [VolumeSnapshot, VolumeSnapshotContent, VolumeGroupSnapshot, VolumeGroupSnapshotContent]
  until: it is ready to use
  ready: self.status.readyToUse
# The synced version starts with the generation. A Secret that is created once is not synced again.
- groups: [external-secrets.io]
  kinds: [ExternalSecret]
  conditions: [Ready]
  until: it has synced this generation
  ready: >-
    !has(self.status.syncedResourceVersion) || self.status.syncedResourceVersion.startsWith(string(self.metadata.generation) + "-") ||
    self.spec.?refreshPolicy.orValue("") == "CreatedOnce" || self.spec.?refreshInterval.orValue("").matches("^0+[hms]?$")
# A claim that waits for its first consumer is bound only once a machine uses it.
- groups: [cdi.kubevirt.io]
  kinds: [DataVolume]
  until: it has Succeeded, or waits for its consumer
  ready: self.status.phase in ["Succeeded", "WaitForFirstConsumer", "PendingPopulation"]
  failed: self.status.phase == "Failed"
- groups: [serving.kserve.io]
  kinds: [InferenceService]
  conditions: [Ready]
  until: its model is up to date
  ready: self.status.?modelStatus.?transitionStatus.orValue("") in ["", "UpToDate"]
  failed: self.status.modelStatus.transitionStatus in ["BlockedByFailedLoad", "InvalidSpec"]
# Gloo Edge reports by namespace or, in earlier versions, once. The states are 1 for Accepted, and 2 for Rejected.
- groups: [gateway.solo.io, gloo.solo.io, enterprise.gloo.solo.io]
  until: it is Accepted
  ready: >-
    has(self.status.statuses) ? size(self.status.statuses) > 0 && self.status.statuses.all(k, string(self.status.statuses[k].state) in ["Accepted", "1"]) :
    string(self.status.state) in ["Accepted", "1"]
  failed: >-
    has(self.status.statuses) ? self.status.statuses.exists(k, string(self.status.statuses[k].state) in ["Rejected", "2"]) : string(self.status.state) in ["Rejected", "2"]
- {groups: [projectcontour.io], kinds: [HTTPProxy, ExtensionService], conditions: [Valid]}
- groups: [route.openshift.io]
  kinds: [Route]
  until: a router has admitted it
  ready: self.status.ingress.exists(i, i.conditions.exists(c, c.type == "Admitted" && c.status == "True"))
- groups: [apps.openshift.io]
  kinds: [DeploymentConfig]
  conditions: [Available, Progressing]
  until: its pods are updated and available
  ready: '[self.status.replicas, self.status.updatedReplicas, self.status.availableReplicas].all(n, n == self.spec.?replicas.orValue(0))'
- groups: [operators.coreos.com]
  kinds: [Subscription]
  until: it has installed the latest version that it knows
  ready: >-
    self.status.state == "AtLatestKnown" && !self.status.?conditions.orValue([]).exists(c,
    c.type in ["ResolutionFailed", "InstallPlanFailed", "InstallPlanMissing", "InstallPlanPending"] && c.status == "True")
- {groups: [operators.coreos.com], kinds: [OperatorGroup, CatalogSource], until: it exists, ready: "true"}
- groups: [networking.gke.io]
  kinds: [ManagedCertificate]
  until: it is Active
  ready: self.status.certificateStatus == "Active"
- groups: [flagger.app]
  kinds: [Canary]
  conditions: [Promoted]
  failed: self.status.phase == "Failed"
- groups: [apps.kruise.io, game.kruise.io]
  kinds: [CloneSet, StatefulSet, GameServerSet]
  until: all its pods are ready, and updated unless it has a partition
  ready: >-
    self.status.?readyReplicas.orValue(0) >= self.spec.?replicas.orValue(1) &&
    (self.status.?updatedReadyReplicas.orValue(0) >= self.spec.?replicas.orValue(1) ||
    self.spec.?updateStrategy.?partition.hasValue() && string(self.spec.updateStrategy.partition) != "0" ||
    self.spec.?updateStrategy.?rollingUpdate.?partition.hasValue() && string(self.spec.updateStrategy.rollingUpdate.partition) != "0")
- groups: [apps.kruise.io]
  kinds: [DaemonSet]
  until: all its pods are ready
  ready: self.status.numberReady >= self.status.desiredNumberScheduled
- groups: [apps.kruise.io]
  kinds: [BroadcastJob]
  until: it has completed
  ready: self.status.phase == "completed"
  failed: self.status.phase == "failed"
- groups: [rollouts.kruise.io]
  kinds: [Rollout]
  until: it is Healthy
  ready: self.status.phase == "Healthy"
- groups: [game.kruise.io]
  kinds: [GameServer]
  until: it is Ready
  ready: self.status.currentState == "Ready" && !self.status.?podStatus.?conditions.orValue([]).exists(c, c.type == "Ready" && c.status != "True")
- groups: [ceph.rook.io]
  kinds: [CephCluster]
  until: it is Ready or Connected, and its health is no error
  ready: self.status.phase in ["Ready", "Connected"] && self.status.?ceph.?health.orValue("") != "HEALTH_ERR"
- groups: [cassandra.rook.io, scylla.scylladb.com]
  kinds: [Cluster, ScyllaCluster]
  until: all members of its racks are ready
  ready: self.spec.datacenter.racks.all(r, self.status.racks[r.name].?readyMembers.orValue(0) >= r.members)
# Their conditions are a log of earlier states.
- groups: [pxc.percona.com, psmdb.percona.com, ps.percona.com]
  kinds: [PerconaXtraDBCluster, PerconaServerMongoDB, PerconaServerMySQL]
  until: it is ready
  ready: self.status.state == "ready" || self.status.state == "paused" && self.spec.pause
  failed: self.status.state == "error"
- groups: [pxc.percona.com, psmdb.percona.com, ps.percona.com]
  until: it has succeeded
  ready: self.status.state in ["Succeeded", "ready"]
  failed: self.status.state in ["Failed", "Error", "error", "rejected"]
# A Job that has failed is Complete too.
- groups: [k8s.mariadb.com]
  kinds: [Backup, Restore, SqlJob]
  failed: self.status.conditions.exists(c, c.type == "Complete" && c.reason == "JobFailed")
- groups: [clickhouse.altinity.com, clickhouse-keeper.altinity.com]
  kinds: [ClickHouseInstallation, ClickHouseKeeperInstallation]
  until: it is Completed
  ready: self.status.status == "Completed"
  failed: self.status.status == "Aborted"
- {groups: [clickhouse.altinity.com], until: it exists, ready: "true"}
- groups: [minio.min.io]
  kinds: [Tenant]
  until: it is Initialized
  ready: self.status.currentState == "Initialized"
- groups: [solr.apache.org]
  kinds: [SolrCloud]
  until: all its nodes are ready and up to date
  ready: '[self.status.readyReplicas, self.status.upToDateNodes].all(n, n >= self.spec.?replicas.orValue(3))'
- groups: [zookeeper.pravega.io]
  kinds: [ZookeeperCluster]
  conditions: [PodsReady]
  until: it is not upgrading
  ready: '!self.status.conditions.exists(c, c.type in ["Upgrading", "Error"] && c.status == "True")'
- groups: [kafka.banzaicloud.io]
  kinds: [KafkaCluster]
  until: it is running
  ready: self.status.state == "ClusterRunning"
- groups: [kafka.banzaicloud.io]
  kinds: [KafkaTopic, KafkaUser]
  until: it is created
  ready: self.status.state == "created"
# A session cluster has no job of its own.
- groups: [flink.apache.org]
  kinds: [FlinkDeployment]
  until: its job manager is ready, and its job runs
  ready: >-
    self.status.jobManagerDeploymentStatus == "READY" && self.status.?jobStatus.?state.orValue("") in ["RUNNING", "FINISHED", self.?spec.?job.hasValue() ? "RUNNING" : ""] ||
    self.spec.job.state == "suspended"
  failed: self.status.jobManagerDeploymentStatus == "ERROR" || self.status.jobStatus.state == "FAILED"
- groups: [sparkoperator.k8s.io]
  kinds: [SparkApplication]
  until: it runs or has completed
  ready: self.status.applicationState.state in ["RUNNING", "COMPLETED"]
  failed: self.status.applicationState.state == "FAILED"
- groups: [numaflow.numaproj.io]
  until: it runs or is paused, and all its conditions are true
  ready: self.status.phase in ["Running", "Paused"] && self.status.conditions.all(c, c.status == "True")
  failed: self.status.phase == "Failed"
- groups: [numaplane.numaproj.io]
  conditions: [ChildResourceDeployed, ChildResourcesHealthy]
  until: it is Deployed
  ready: self.status.phase == "Deployed"
  failed: self.status.phase == "Failed" || self.status.conditions.exists(c, c.type == "ProgressiveUpgradeSucceeded" && c.status == "False")
- groups: [grafana.integreatly.org]
  kinds: [Grafana]
  until: its last stage has succeeded
  ready: self.status.stage == "complete" && self.status.stageStatus == "success"
- groups: [grafana.integreatly.org]
  until: it is synchronized
  ready: self.status.conditions.exists(c, c.type.endsWith("Synchronized") && c.status == "True")
- groups: [operator.victoriametrics.com]
  until: it is operational
  ready: self.status.?updateStatus.orValue(self.status.?status.orValue("")) in ["operational", "paused"] || !(self.kind in ["VMAgent", "VMAlert", "VMAlertmanager", "VMAuth", "VMCluster", "VMSingle", "VLogs", "VLSingle", "VLCluster"])
  failed: self.status.updateStatus == "failed"
# The operator counts no pods of a sidecar or a DaemonSet.
- groups: [opentelemetry.io]
  kinds: [OpenTelemetryCollector]
  until: all its pods are ready
  ready: '[self.status.?scale.?statusReplicas.orValue("0/0").split("/")].all(n, n[0] == n[1])'
- {groups: [coralogix.com], conditions: [RemoteSynced]}
- groups: [datadoghq.com]
  kinds: [DatadogMetric]
  conditions: [Valid]
- groups: [kiali.io]
  kinds: [Kiali]
  conditions: [Successful]
  failed: self.status.conditions.exists(c, c.type == "Failure" && c.status == "True")
- groups: [capabilities.3scale.net]
  failed: self.status.conditions.exists(c, c.type == "Invalid" && c.status == "True")
- groups: [lifecycle.keptn.sh]
  kinds: [KeptnEvaluation]
  until: it has Succeeded
  ready: self.status.overallStatus == "Succeeded"
  failed: self.status.overallStatus == "Failed"
- groups: [metrics.keptn.sh]
  kinds: [Analysis]
  until: it has passed
  ready: self.status.state == "Completed" && (self.status.?pass.orValue(false) || self.status.?warning.orValue(false))
- groups: [metrics.keptn.sh]
  kinds: [KeptnMetric]
  until: it has a value
  ready: self.status.value != "" && self.status.?errMsg.orValue("") == ""
# A policy that is placed on no cluster has no compliance.
- groups: [policy.open-cluster-management.io]
  kinds: [Policy, ConfigurationPolicy, CertificatePolicy, OperatorPolicy]
  until: it is Compliant
  ready: >-
    self.status.compliant == "Compliant" && self.status.?lastEvaluatedGeneration.orValue(self.metadata.?generation.orValue(0)) >= self.metadata.?generation.orValue(0) ||
    has(self.status.placement) && !has(self.status.status)
- groups: [work.karmada.io]
  kinds: [ResourceBinding, ClusterResourceBinding]
  conditions: [FullyApplied]
  until: no cluster reports a problem
  ready: self.status.aggregatedStatus.all(s, s.?applied.orValue(false) && s.?health.orValue("") != "Unhealthy")
- groups: [core.gardener.cloud]
  kinds: [Shoot]
  until: its last operation has succeeded, and all its conditions are true
  ready: self.status.lastOperation.state == "Succeeded" && self.status.conditions.all(c, c.status == "True")
  failed: self.status.lastOperation.state == "Failed"
- groups: [trident.netapp.io]
  kinds: [TridentBackendConfig]
  until: it is Bound, and its last operation has succeeded
  ready: self.status.phase == "Bound" && self.status.lastOperationStatus == "Success"
- groups: [tower.ansible.com]
  kinds: [AnsibleJob]
  until: it is successful
  ready: self.status.ansibleJobResult.status == "successful"
  failed: self.status.ansibleJobResult.status in ["failed", "error", "canceled"]
- groups: [promoter.argoproj.io]
  kinds: [ChangeTransferPolicy]
  until: the proposed commit is active
  ready: '!self.status.conditions.exists(c, c.type == "Ready" && c.status == "False") && self.status.active.dry.sha == self.status.proposed.dry.sha'
- groups: [promoter.argoproj.io]
  kinds: [PromotionStrategy]
  until: the proposed commit is active in each environment
  ready: >-
    !self.status.conditions.exists(c, c.type == "Ready" && c.status == "False") &&
    size(self.status.environments) > 0 && self.status.environments.all(e, e.active.dry.sha == e.proposed.dry.sha)
- groups: [promoter.argoproj.io]
  kinds: [GitCommitStatus, TimedCommitStatus, WebRequestCommitStatus]
  conditions: [Ready]
  until: it has succeeded in each environment
  ready: self.status.?environments.orValue([]).all(e, e.phase == "success")
