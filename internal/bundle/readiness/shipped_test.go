package readiness

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"sheaf.dev/sheaf/internal/cel"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// conditions writes a field of conditions, each given as Type=Status.
func conditions(pairs ...string) string {
	for i, pair := range pairs {
		kind, status, _ := strings.Cut(pair, "=")
		pairs[i] = fmt.Sprintf("{type: %s, status: %q}", kind, status)
	}
	return "conditions: [" + strings.Join(pairs, ", ") + "]"
}

func TestEveryShippedRuleCompiles(t *testing.T) {
	for _, row := range shipped() {
		kind := strings.Join(row.Kinds, ", ")
		assert.True(t, row.Ready != "" || row.Until == "" && row.Failed != "", kind)
		for _, rule := range []string{row.Ready, row.Failed} {
			if rule != "" {
				_, err := cel.CompileRule(rule)
				assert.NoError(t, err, kind)
			}
		}
	}
}

func TestWellKnownKindsAreJudgedByTheirOwnStatus(t *testing.T) {
	const (
		ready, waiting, failed = v1.StateReady, v1.StateInProgress, v1.StateError

		gateway, monitoring, postgres = ".gateway.networking.k8s.io", ".monitoring.coreos.com", ".postgresql.cnpg.io"
		route, toPublic               = "HTTPRoute" + gateway, "parentRefs: [{name: public}]"
		crunchy                       = "PostgresCluster.postgres-operator.crunchydata.com"
		xrd                           = "CompositeResourceDefinition.apiextensions.crossplane.io"
	)
	parent := func(ref string, pairs ...string) string {
		return "parents: [{parentRef: {" + ref + "}, " + conditions(pairs...) + "}]"
	}
	for _, c := range []struct {
		kind, spec, status string
		want               v1.State
		message            string
	}{
		{"GatewayClass" + gateway, "", conditions("Accepted=Unknown"), waiting, "Accepted is Unknown"},
		{"GatewayClass" + gateway, "", conditions("Accepted=True"), ready, ""},
		{"Gateway" + gateway, "", conditions("Accepted=True", "Programmed=False"), waiting, "Programmed is False"},
		{"ListenerSet" + gateway, "", conditions("Accepted=True", "Programmed=True"), ready, ""},
		{route, "", "", ready, ""},
		{route, toPublic, "", waiting, "each parent"},
		{route, toPublic, parent("name: public", "Accepted=True"), ready, ""},
		{route, toPublic, parent("name: public, namespace: here, kind: Gateway", "Accepted=True", "ResolvedRefs=True"), ready, ""},
		{route, toPublic, parent("name: public, namespace: there", "Accepted=True"), waiting, ""},
		{route, toPublic, parent("name: public", "Accepted=True", "ResolvedRefs=False"), waiting, "ResolvedRefs is False"},
		{route, toPublic, `parents: [{parentRef: {name: public}, conditions: [{type: Accepted, status: "True", observedGeneration: 1}]}]`, waiting, ""},
		{route, "parentRefs: [{name: public, sectionName: a}, {name: public, sectionName: b}]", parent("name: public, sectionName: a", "Accepted=True"), waiting, ""},
		{"BackendTLSPolicy" + gateway, "", "", ready, ""},
		{"BackendTLSPolicy" + gateway, "", "ancestors: [{" + conditions("Accepted=False") + "}]", waiting, "Accepted is False"},
		{"XBackend.gateway.networking.x-k8s.io", "", parent("name: public", "Accepted=False"), waiting, ""},

		{"Prometheus" + monitoring, "", conditions("Reconciled=True", "Available=True"), ready, ""},
		{"Alertmanager" + monitoring, "", conditions("Reconciled=True", "Available=Degraded"), waiting, "Degraded"},
		{"ThanosRuler" + monitoring, "", conditions("Reconciled=False", "Available=True"), waiting, "Reconciled is False"},
		{"ServiceMonitor" + monitoring, "", "", ready, ""},
		{"PodMonitor" + monitoring, "", "bindings: [{name: a}, {" + conditions("Accepted=True") + "}]", ready, ""},
		{"PrometheusRule" + monitoring, "", "bindings: [{" + conditions("Accepted=False") + "}]", waiting, "Accepted is False"},

		{"Cluster" + postgres, "", conditions("Ready=True", "LastBackupSucceeded=False"), ready, ""},
		{"Backup" + postgres, "", "phase: running", waiting, ""},
		{"Backup" + postgres, "", "phase: completed", ready, ""},
		{"Backup" + postgres, "", "phase: failed, error: no room", failed, "no room"},
		{"Database" + postgres, "", "applied: false, message: no such owner", waiting, "no such owner"},
		{"Database" + postgres, "", "applied: true, observedGeneration: 1", waiting, "generation 2"},
		{"Subscription" + postgres, "", "applied: true, observedGeneration: 2", ready, ""},

		{"Provider.pkg.crossplane.io", "", conditions("Installed=True", "Healthy=Unknown"), waiting, "Healthy is Unknown"},
		{"Function.pkg.crossplane.io", "", conditions("Installed=True", "Healthy=True"), ready, ""},
		{xrd, "", conditions("Established=True"), ready, ""},
		{xrd, "claimNames: {kind: A}", conditions("Established=True"), waiting, "Offered"},
		{"ProviderConfig.aws.m.upbound.io", "", "users: 1", ready, ""},
		{"ProviderConfig.helm.crossplane.io", "", conditions("Ready=False"), waiting, ""},
		{"ProviderConfig.example.com", "", "", waiting, "Ready condition"},

		{"Certificate.cert-manager.io", "", conditions("Ready=True", "Issuing=True"), ready, ""},
		{"CertificateRequest.cert-manager.io", "", conditions("Ready=True"), ready, ""},
		{"CertificateRequest.cert-manager.io", "", `conditions: [{type: Ready, status: "False", reason: Denied}]`, failed, "Denied"},
		{"ExternalSecret.external-secrets.io", "", conditions("Ready=False"), waiting, ""},
		{"ScaledObject.keda.sh", "", conditions("Ready=True", "Active=False"), ready, ""},

		{"Gateway" + gateway, "", conditions("Accepted=True", "Programmed=True") + ", listeners: [{" + conditions("ResolvedRefs=False") + "}]", waiting, "ResolvedRefs is False"},
		{"Gateway" + gateway, "", conditions("Accepted=True", "Programmed=True") + ", listeners: [{" + conditions("Conflicted=False") + "}]", ready, ""},
		{"DatabaseRole" + postgres, "", "applied: true, observedGeneration: 2", ready, ""},
		{"Database" + postgres, "", "applied: false, message: no such owner, observedGeneration: 1", waiting, "no such owner"},
		{"Pooler" + postgres, "instances: 2", "instances: 1", waiting, "instances"},
		{"Pooler" + postgres, "instances: 2", "instances: 2, phase: active", ready, ""},
		{"Pooler" + postgres, "", "phase: failed", failed, ""},
		{"Bucket.s3.aws.upbound.io", "", conditions("Ready=True", "Synced=False"), waiting, "Synced is False"},
		{"Bucket.s3.aws.upbound.io", "", `conditions: [{type: Ready, status: "True"}, {type: Synced, status: "True", observedGeneration: 1}]`, waiting, "generation 2"},
		{"Bucket.s3.aws.upbound.io", "", conditions("Ready=True", "Synced=True"), ready, ""},
		{"VirtualService.networking.istio.io", "", "", ready, ""},
		{"AuthorizationPolicy.security.istio.io", "", "", ready, ""},
		{"Rollout.argoproj.io", "", `phase: Healthy, observedGeneration: "2"`, ready, ""},
		{"Rollout.argoproj.io", "", `phase: Healthy, observedGeneration: "1"`, waiting, "generation 2"},
		{"Rollout.argoproj.io", "", "phase: Paused, message: CanaryPauseStep", waiting, "CanaryPauseStep"},
		{"Rollout.argoproj.io", "", "phase: Degraded, message: aborted", failed, "aborted"},
		{"Application.argoproj.io", "", "sync: {status: OutOfSync}, health: {status: Healthy}", waiting, "Synced"},
		{"Application.argoproj.io", "", "sync: {status: Synced}, health: {status: Healthy}", ready, ""},
		{"Application.argoproj.io", "", "sync: {status: Synced}, health: {status: Degraded}", failed, ""},
		{"ApplicationSet.argoproj.io", "", conditions("ErrorOccurred=False", "ResourcesUpToDate=True"), ready, ""},
		{"ApplicationSet.argoproj.io", "", conditions("ErrorOccurred=True", "ResourcesUpToDate=False"), failed, "ErrorOccurred is True"},
		{"Workflow.argoproj.io", "", "phase: Running", waiting, "Running"},
		{"Workflow.argoproj.io", "", "phase: Succeeded", ready, ""},
		{"Workflow.argoproj.io", "", "phase: Error, message: no template", failed, "no template"},
		{"SealedSecret.bitnami.com", "", conditions("Synced=True"), ready, ""},
		{"SealedSecret.bitnami.com", "", conditions("Synced=False"), failed, "Synced is False"},
		{"Bundle.trust.cert-manager.io", "", conditions("Synced=True"), ready, ""},
		{"KafkaNodePool.kafka.strimzi.io", "", "", ready, ""},
		{"Kafka.kafka.strimzi.io", "", `conditions: [{type: NotReady, status: "True", reason: Creating}]`, waiting, ""},
		{"Kafka.kafka.strimzi.io", "", `conditions: [{type: NotReady, status: "True", reason: InvalidResourceException}]`, failed, "InvalidResource"},
		{"Kafka.kafka.strimzi.io", "", conditions("Warning=True", "Ready=True"), ready, ""},
		{"HelmRepository.source.toolkit.fluxcd.io", "type: oci", "", ready, ""},
		{"HelmRepository.source.toolkit.fluxcd.io", "type: oci", "observedGeneration: -1", ready, ""},
		{"HelmRepository.source.toolkit.fluxcd.io", "", conditions("Ready=False"), waiting, "Ready is False"},
		{"HelmRepository.source.toolkit.fluxcd.io", "", conditions("Stalled=True"), failed, ""},
		{"Elasticsearch.elasticsearch.k8s.elastic.co", "", "phase: Ready, health: yellow", ready, ""},
		{"Elasticsearch.elasticsearch.k8s.elastic.co", "", "phase: ApplyingChanges, health: green", waiting, "ApplyingChanges"},
		{"Elasticsearch.elasticsearch.k8s.elastic.co", "", "phase: Invalid", failed, "Invalid"},
		{"Kibana.kibana.k8s.elastic.co", "", "health: red", waiting, "green"},
		{"Kibana.kibana.k8s.elastic.co", "", "health: green", ready, ""},
		{"RabbitmqCluster.rabbitmq.com", "", conditions("AllReplicasReady=True", "ClusterAvailable=True", "NoWarnings=False", "ReconcileSuccess=True"), ready, ""},
		{"RabbitmqCluster.rabbitmq.com", "", conditions("AllReplicasReady=True", "ReconcileSuccess=False") + ", observedGeneration: 1", waiting, "ReconcileSuccess is False"},
		{crunchy, "instances: [{replicas: 2}]", "instances: [{replicas: 2, readyReplicas: 2, updatedReplicas: 2}]", ready, ""},
		{crunchy, "instances: [{replicas: 2}]", "instances: [{replicas: 1, readyReplicas: 1, updatedReplicas: 1}]", waiting, ""},
		{crunchy, "instances: [{}]", "instances: [{replicas: 1, updatedReplicas: 1}]", waiting, ""},
		{"postgresql.acid.zalan.do", "", "PostgresClusterStatus: Creating", waiting, "Creating"},
		{"postgresql.acid.zalan.do", "", "PostgresClusterStatus: Running", ready, ""},
		{"postgresql.acid.zalan.do", "", "PostgresClusterStatus: SyncFailed", failed, "SyncFailed"},
		{"VerticalPodAutoscaler.autoscaling.k8s.io", "", conditions("RecommendationProvided=False"), ready, ""},
		{"VerticalPodAutoscaler.autoscaling.k8s.io", "", conditions("ConfigUnsupported=True"), failed, "ConfigUnsupported"},
		{"CiliumNetworkPolicy.cilium.io", "", "", ready, ""},
		{"CiliumClusterwideNetworkPolicy.cilium.io", "", conditions("Valid=False"), failed, "Valid is False"},
		{"Cluster.cluster.x-k8s.io", "", conditions("Available=True", "Paused=False"), ready, ""},
		{"KubeadmControlPlane.controlplane.cluster.x-k8s.io", "", conditions("Available=False"), waiting, "Available is False"},
		{"ClusterClass.cluster.x-k8s.io", "", conditions("VariablesReady=True"), ready, ""},
		{"MachineHealthCheck.cluster.x-k8s.io", "", "", ready, ""},
		{"PipelineRun.tekton.dev", "", conditions("Succeeded=Unknown"), waiting, "Unknown"},
		{"PipelineRun.tekton.dev", "", conditions("Succeeded=True"), ready, ""},
		{"TaskRun.tekton.dev", "", conditions("Succeeded=False"), failed, ""},
		{"VirtualMachine.kubevirt.io", "runStrategy: Halted", "printableStatus: Stopped, " + conditions("Ready=False"), ready, ""},
		{"VirtualMachine.kubevirt.io", "running: true", "printableStatus: Stopped, " + conditions("Ready=False"), waiting, ""},
		{"VirtualMachine.kubevirt.io", "runStrategy: Always", "printableStatus: Running, " + conditions("Ready=True"), ready, ""},
		{"Backup.velero.io", "", "phase: InProgress", waiting, ""},
		{"Backup.velero.io", "", "phase: Completed", ready, ""},
		{"Restore.velero.io", "", "phase: PartiallyFailed", failed, "PartiallyFailed"},
		{"ValidatingPolicy.policies.kyverno.io", "", "conditionStatus: {ready: false}", waiting, ""},
		{"ValidatingPolicy.policies.kyverno.io", "", "conditionStatus: {ready: true}", ready, ""},
		{"Bucket.s3.services.k8s.aws", "", conditions("ACK.ResourceSynced=True"), ready, ""},
		{"Bucket.s3.services.k8s.aws", "", conditions("ACK.Terminal=True"), failed, "ACK.Terminal is True"},
		{"SQLInstance.sql.cnrm.cloud.google.com", "", `conditions: [{type: Ready, status: "False", reason: Updating}]`, waiting, "Updating"},
		{"SQLInstance.sql.cnrm.cloud.google.com", "", `conditions: [{type: Ready, status: "False", reason: UpdateFailed}]`, failed, "UpdateFailed"},
		{"Cluster" + postgres, "", conditions("Ready=False") + ", phase: Cluster is unrecoverable and needs manual intervention", failed, "unrecoverable"},
		{"Cluster" + postgres, "", conditions("Ready=True") + ", phase: Upgrading cluster", waiting, "Upgrading cluster"},
		{"MachinePool.cluster.x-k8s.io", "replicas: 2", "phase: Running, readyReplicas: 2, " + conditions("Paused=False"), ready, ""},
		{"MachinePool.cluster.x-k8s.io", "replicas: 2", "phase: ScalingUp, readyReplicas: 1", waiting, "ScalingUp"},
		{"MachineSet.cluster.x-k8s.io", "replicas: 2", conditions("MachinesReady=True"), waiting, "machines"},
		{"MachineSet.cluster.x-k8s.io", "replicas: 2", "readyReplicas: 2, " + conditions("MachinesReady=True"), ready, ""},
		{"VirtualMachine.kubevirt.io", "runStrategy: Always", "observedGeneration: 1, printableStatus: Running, " + conditions("Ready=True"), ready, ""},
		{"RabbitmqCluster.rabbitmq.com", "", conditions("ReconcileSuccess=False"), failed, "ReconcileSuccess is False"},
		{"VolumeSnapshot.snapshot.storage.k8s.io", "", "readyToUse: false, error: {message: no driver}", waiting, "no driver"},
		{"VolumeSnapshot.snapshot.storage.k8s.io", "", "readyToUse: true", ready, ""},
		{"ExternalSecret.external-secrets.io", "", conditions("Ready=True") + ", syncedResourceVersion: 1-abc", waiting, "this generation"},
		{"ExternalSecret.external-secrets.io", "", conditions("Ready=True") + ", syncedResourceVersion: 2-abc", ready, ""},
		{"ExternalSecret.external-secrets.io", "refreshPolicy: CreatedOnce", conditions("Ready=True") + ", syncedResourceVersion: 1-abc", ready, ""},
		{"Upstream.gloo.solo.io", "", "statuses: {edge: {state: Accepted}}", ready, ""},
		{"Upstream.gloo.solo.io", "", "state: 2, reason: no such host", failed, "no such host"},
		{"FlinkDeployment.flink.apache.org", "job: {state: running}", "jobManagerDeploymentStatus: READY, jobStatus: {state: RECONCILING}", waiting, ""},
		{"FlinkDeployment.flink.apache.org", "job: {state: running}", "jobManagerDeploymentStatus: READY, jobStatus: {state: RUNNING}", ready, ""},
		{"FlinkDeployment.flink.apache.org", "", "jobManagerDeploymentStatus: READY", ready, ""},
		{"DeploymentConfig.apps.openshift.io", "replicas: 1", "replicas: 1, updatedReplicas: 1, availableReplicas: 1, " + conditions("Available=True", "Progressing=True"), ready, ""},
		{"Subscription.operators.coreos.com", "", "state: UpgradePending", waiting, "UpgradePending"},
		{"CloneSet.apps.kruise.io", "replicas: 2, updateStrategy: {partition: 1}", "readyReplicas: 2, updatedReadyReplicas: 1", ready, ""},
		{"CloneSet.apps.kruise.io", "replicas: 2", "readyReplicas: 2, updatedReadyReplicas: 1", waiting, ""},
		{"VMCluster.operator.victoriametrics.com", "", "updateStatus: expanding", waiting, ""},
		{"VMRule.operator.victoriametrics.com", "", "", ready, ""},
		{"ResourceGroup.resources.azure.com", "", `conditions: [{type: Ready, status: "False", severity: Warning}]`, waiting, ""},
		{"ResourceGroup.resources.azure.com", "", `conditions: [{type: Ready, status: "False", severity: Error, message: no quota}]`, failed, "no quota"},
	} {
		kind, group, _ := strings.Cut(c.kind, ".")
		s := subject(t, fmt.Sprintf("{apiVersion: %s/v1, kind: %s, metadata: {namespace: here, generation: 2}, spec: {%s}, status: {%s}}", group, kind, c.spec, c.status))
		if s.Kind.CRD, s.Kind.HasConditions = c.kind, true; c.status == "" {
			delete(s.Object.Object, "status")
		}
		j := Judge(s)
		assert.Equal(t, c.want, j.State, "%s with {%s}: %s", c.kind, c.status, j.Message)
		assert.Contains(t, j.Message, c.message, c.kind)
	}
}
