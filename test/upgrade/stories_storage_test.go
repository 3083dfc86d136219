//go:build upgrade

package upgrade

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var storageStories = []story{
	{name: "claims", data: claims("plain"), store: func(w *world) { declareClaims(w, "a") }, finish: finishClaims},
	{name: "growing", since: release2, store: storeGrowingClaims, finish: finishGrowingClaims},
}

// declareClaims declares a claim for each deletionPolicy and one with none, and a pod that mounts them.
func declareClaims(w *world, value string) {
	resources, volumes := []string{configMap("settings", value)}, ""
	for _, c := range []struct{ name, policy string }{{"plain", ""}, {"retained", retain}, {"deleted", "deletionPolicy: Delete"}} {
		w.provision(c.name)
		resources = append(resources, claim(c.name, c.policy))
		volumes += fmt.Sprintf("{name: %[1]s, persistentVolumeClaim: {claimName: %[1]s}}, ", c.name)
	}
	front := web(1)
	front.pod = "volumes: [" + volumes + "]"
	w.declare("", append(resources, front.resource())...)
	w.awaitReady()
}

func finishClaims(w *world) {
	declareClaims(w, "b")
	w.assertPodsKept("web", 1)
	w.assertKept(claimKind, "plain")

	w.deleteBundle()
	w.awaitGone(claimKind, "deleted")
	w.assertLeft(claims("plain", "retained")...)

	// The volume of the deleted claim cannot be bound again.
	w.delete(volumeKind, w.ns+"-deleted")
	w.awaitGone(volumeKind, w.ns+"-deleted")
	declareClaims(w, "b")
	w.assertTakenBack(claims("plain", "retained")...)

	// The Bundle's policy does not override that of a resource.
	w.deleteWithData()
	w.awaitGone(claimKind, "plain")
	w.assertLeft(claims("retained")...)
}

func declareDatabase(w *world, size string) {
	templates := `volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], storageClassName: $NS, resources: {requests: {storage: ` + size + `}}}}], `
	db := workload{kind: "StatefulSet", name: "db", replicas: 1}
	w.declare("", resource("db", strings.Replace(db.manifest(), "replicas:", templates+"replicas:", 1), "updatePolicy: Recreate"))
}

// A finalizer stops the release after it has deleted the StatefulSet, and before it can create it again from its copy.
func storeGrowingClaims(w *world) {
	w.apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: kubernetes.io/no-provisioner, allowVolumeExpansion: true}`)
	w.apply(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS},
		spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], storageClassName: $NS, hostPath: {path: /none}}}`)
	declareDatabase(w, "1Gi")
	w.awaitReady()
	w.patch(statefulSetKind, "db", addFinalizer)
	declareDatabase(w, "2Gi")
	w.awaitStatus(func(c *assert.CollectT, s v1.BundleStatus) {
		db := w.get(statefulSetKind, "db")
		assert.NotEmpty(c, s.Resources[0].Expansion.CopyVersion)
		assert.NotNil(c, db.GetDeletionTimestamp())
		assert.Len(c, db.GetFinalizers(), 1, "the garbage collector has orphaned the pod")
	})
}

func finishGrowingClaims(w *world) {
	w.patch(statefulSetKind, "db", removeFinalizers)
	w.awaitReady()
	assert.NotEqual(w.t, w.stored(statefulSetKind, "db").GetUID(), w.get(statefulSetKind, "db").GetUID())
	w.awaitField(claimKind, "data-db-0", "spec.resources.requests.storage", "2Gi")
	w.assertKept(claimKind, "data-db-0")
	w.assertPodsKept("db", 1)
}
