//go:build upgrade

package upgrade

import (
	"fmt"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var (
	claimKind  = corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim")
	volumeKind = corev1.SchemeGroupVersion.WithKind("PersistentVolume")
)

func claims(names ...string) (objects []object) {
	for _, name := range names {
		objects = append(objects, object{claimKind, name})
	}
	return objects
}

// provision creates a volume for each claim.
func (w *world) provision(claims ...string) {
	w.t.Helper()
	for _, name := range claims {
		w.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS-%s},
			spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], storageClassName: $NS, hostPath: {path: /none}}}`, name))
	}
}

// claimManifest returns a claim with further fields of its metadata.
func claimManifest(name, metadata string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %[1]s, %[2]s},
		spec: {accessModes: [ReadWriteOnce], storageClassName: $NS, volumeName: $NS-%[1]s, resources: {requests: {storage: 1Gi}}}}`, name, metadata)
}

// claim returns a resource, and a claim of the same name.
func claim(name string, fields ...string) string {
	return resource(name, claimManifest(name, ""), fields...)
}

// assertLeft checks that the objects that the release stored are labelled as left behind, and have no owner.
func (w *world) assertLeft(objects ...object) {
	w.t.Helper()
	for _, o := range objects {
		w.assertKept(o.kind, o.name)
		obj := w.get(o.kind, o.name)
		assert.Equal(w.t, "true", obj.GetLabels()[v1.LabelRetained], "the label of %s", keyOf(obj))
		assert.Empty(w.t, obj.GetOwnerReferences(), "the owners of %s", keyOf(obj))
	}
}

// assertTakenBack checks that the objects that the release stored belong to the present Bundle.
func (w *world) assertTakenBack(objects ...object) {
	w.t.Helper()
	for _, o := range objects {
		w.assertKept(o.kind, o.name)
		obj := w.get(o.kind, o.name)
		assert.NotContains(w.t, obj.GetLabels(), v1.LabelRetained, "the labels of %s", keyOf(obj))
		assert.EqualValues(w.t, w.get(bundleKind, app).GetUID(), obj.GetLabels()[v1.LabelBundleUID], "the Bundle of %s", keyOf(obj))
	}
}

// reinstall deletes the Bundle and declares it again, and checks that the data outlives the one and returns to the other.
func (w *world) reinstall(declare func(*world), data ...object) {
	w.t.Helper()
	w.deleteBundle()
	w.assertLeft(data...)
	declare(w)
	w.assertTakenBack(data...)
}
