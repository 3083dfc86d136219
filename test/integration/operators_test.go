package integration

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// wellKnown defines a kind in an operator's API group, and returns the resource "main" for an object of it.
func (w *world) wellKnown(group, kind, spec string) string {
	w.Define(kind, WithStatus, func(c *CRD) {
		c.Name, c.Spec.Group = c.Spec.Names.Plural+"."+group, group
		c.Annotations["api-approved.kubernetes.io"] = "unapproved, for a test"
	})
	return Resource("main", fmt.Sprintf(`{apiVersion: %s/v1, kind: %s, metadata: {name: main}, spec: {%s}}`, group, kind, spec))
}

func TestAMigrationWaitsUntilItsSnapshotIsReadyToUse(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", w.wellKnown("snapshot.storage.k8s.io", "VolumeSnapshot", ""), ConfigMap("migration", "main"))
		w.AwaitObject("VolumeSnapshot/main")
		w.Report("VolumeSnapshot/main", "{readyToUse: false}")
		cluster.Advance(time.Minute)
		assert.False(t, w.Exists("ConfigMap/migration"))
		w.Report("VolumeSnapshot/main", "{readyToUse: true}")
		w.AwaitReady("app")
	})
}

func TestARunThatItsTTLRemovesIsNotCreatedAgain(t *testing.T) {
	for kind, c := range map[string]struct{ group, phase string }{"Workflow": {"argoproj.io", "Succeeded"}, "Backup": {"velero.io", "Completed"}} {
		subtest(t, kind, func(t *testing.T) {
			w := running(t)
			w.Bundle("app", w.wellKnown(c.group, kind, ""))
			w.AwaitObject(kind + "/main")
			w.Report(kind+"/main", "{phase: "+c.phase+"}")
			w.AwaitReady("app")
			w.RemoveAndAwait(kind + "/main")
			w.settle()
			assert.False(t, w.Exists(kind+"/main"))
			w.AwaitReady("app")
		})
	}
}

func TestAnOperatorsOwnWayToReportIsUnderstood(t *testing.T) {
	const isReady = `conditions: [{type: Ready, status: "True", observedGeneration: 1}]`
	for kind, c := range map[string]struct {
		// The object is Ready with the first status. It then gets the spec and the second status.
		group, first, spec, second string
		reason                     v1.Reason
		message                    string
	}{
		"Cluster":        {"postgresql.cnpg.io", isReady, "", `phase: Cluster is unrecoverable and needs manual intervention, conditions: [{type: Ready, status: "False"}]`, v1.ReasonFailed, "unrecoverable"},
		"HelmRelease":    {"helm.toolkit.fluxcd.io", isReady, "suspend: true", "observedGeneration: 2", v1.ReasonSuspended, "the HelmRelease is suspended"},
		"ExternalSecret": {"external-secrets.io", `syncedResourceVersion: 1-abc, conditions: [{type: Ready, status: "True"}]`, "key: missing", "", v1.ReasonDegraded, "synced this generation"},
		"RabbitmqCluster": {"rabbitmq.com",
			`observedGeneration: 1, conditions: [{type: ReconcileSuccess, status: "True"}, {type: ClusterAvailable, status: "True"}, {type: AllReplicasReady, status: "True"}]`,
			"replicas: 0", `conditions: [{type: ReconcileSuccess, status: "False", message: cannot scale down}]`, v1.ReasonFailed, "cannot scale down"},
	} {
		subtest(t, kind, func(t *testing.T) {
			w := running(t)
			w.Bundle("app", w.wellKnown(c.group, kind, ""))
			w.AwaitObject(kind + "/main")
			w.Report(kind+"/main", "{"+c.first+"}")
			w.AwaitReady("app")
			w.Patch(kind+"/main", "spec: {"+c.spec+"}")
			w.Report(kind+"/main", "{"+c.second+"}")
			cluster.Advance(time.Minute)
			w.AwaitUnready("app", c.reason, c.message)
		})
	}
}
