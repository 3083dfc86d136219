package kit

import (
	"fmt"
	"strings"
)

const DataClaim = "PersistentVolumeClaim/data"

const MountingClaim = `volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]`

func (w *World) LateClass() string {
	w.Apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS-late}, provisioner: example.com/none, volumeBindingMode: WaitForFirstConsumer}`)
	return w.NS + "-late"
}

func (w *World) PodWith(name, fields string, labels ...string) {
	w.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {%s}}, spec: {restartPolicy: Never, %s, %s}}`, name, strings.Join(labels, ", "), fields, PodSpec))
}

// Storage makes the StorageClass $NS, with volumes of 1Gi.
func (w *World) Storage(volumes int, expandable bool) {
	w.Apply(fmt.Sprintf(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: kubernetes.io/no-provisioner, allowVolumeExpansion: %t}`, expandable))
	for i := range volumes {
		w.Apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS-%d},
			spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], storageClassName: $NS, hostPath: {path: /none}}}`, i))
	}
}
