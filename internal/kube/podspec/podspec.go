// Package podspec finds the objects that a manifest's pods use. It reads the
// manifest untyped, since any field may still hold a placeholder.
package podspec

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Use names an object of the core group, in the pods' namespace.
type Use struct{ Kind, Name string }

// PullSecret is the Kind of an image pull Secret. Only the kubelet reads it, so running pods need no restart when it changes.
const PullSecret = "PullSecret"

const claimKind = "PersistentVolumeClaim"

// place is where a manifest names an object of a kind. Lists on the path are entered.
type place struct{ kind, path string }

// mainPlaces are the inputs of the digests that restart pods. Adding a place would restart pods when Sheaf is upgraded.
var mainPlaces = slices.Concat([]place{
	{"ConfigMap", "volumes.configMap.name"},
	{"ConfigMap", "volumes.projected.sources.configMap.name"},
	{"Secret", "volumes.secret.secretName"},
	{"Secret", "volumes.projected.sources.secret.name"},
	{claimKind, "volumes.persistentVolumeClaim.claimName"},
	{"ServiceAccount", "serviceAccountName"},
	{PullSecret, "imagePullSecrets.name"},
}, environment("initContainers"), environment("containers"))

var allPlaces = slices.Concat(mainPlaces, environment("ephemeralContainers"), []place{
	{"ServiceAccount", "serviceAccount"},
	{"Secret", "volumes.azureFile.secretName"},
	{"Secret", "volumes.cephfs.secretRef.name"},
	{"Secret", "volumes.cinder.secretRef.name"},
	{"Secret", "volumes.csi.nodePublishSecretRef.name"},
	{"Secret", "volumes.flexVolume.secretRef.name"},
	{"Secret", "volumes.iscsi.secretRef.name"},
	{"Secret", "volumes.rbd.secretRef.name"},
	{"Secret", "volumes.scaleIO.secretRef.name"},
	{"Secret", "volumes.storageos.secretRef.name"},
	{claimKind, "volumes.ephemeral.volumeClaimTemplate.spec.dataSource.name"},
	{claimKind, "volumes.ephemeral.volumeClaimTemplate.spec.dataSourceRef.name"},
})

func environment(containers string) []place {
	return []place{
		{"ConfigMap", containers + ".env.valueFrom.configMapKeyRef.name"},
		{"ConfigMap", containers + ".envFrom.configMapRef.name"},
		{"Secret", containers + ".env.valueFrom.secretKeyRef.name"},
		{"Secret", containers + ".envFrom.secretRef.name"},
	}
}

var templates = map[string][]string{
	"Deployment.apps":       {"spec", "template"},
	"StatefulSet.apps":      {"spec", "template"},
	"DaemonSet.apps":        {"spec", "template"},
	"ReplicaSet.apps":       {"spec", "template"},
	"ReplicationController": {"spec", "template"},
	"Job.batch":             {"spec", "template"},
	"CronJob.batch":         {"spec", "jobTemplate", "spec", "template"},
}

// Template returns the path to fields within a kind's pod template, or nil if it has none.
func Template(kind schema.GroupKind, fields ...string) []string {
	if path := templates[kind.String()]; path != nil {
		return slices.Concat(path, fields)
	}
	return nil
}

// Path returns the path to the pod spec of a Pod or a workload, or nil for another kind.
func Path(kind schema.GroupKind) []string {
	if kind == (schema.GroupKind{Kind: "Pod"}) {
		return []string{"spec"}
	}
	return Template(kind, "spec")
}

// Uses lists what the pods of a Pod or a workload read, each once, in a stable order.
func Uses(kind schema.GroupKind, obj map[string]any) (uses []Use) {
	seen := sets.New[Use]()
	find(obj, Path(kind), mainPlaces, func(use Use, _ map[string]any) {
		if !seen.Has(use) {
			seen.Insert(use)
			uses = append(uses, use)
		}
	})
	return uses
}

// Keys returns, for each of the Uses, the keys that the pods read. Nil stands for all keys.
func Keys(kind schema.GroupKind, obj map[string]any) map[Use]sets.Set[string] {
	keys := map[Use]sets.Set[string]{}
	find(obj, Path(kind), mainPlaces, func(use Use, parent map[string]any) {
		selectors, _ := parent["items"].([]any)
		if parent["key"] != nil {
			selectors = []any{parent}
		}
		known, seen := keys[use]
		if len(selectors) == 0 || seen && known == nil {
			keys[use] = nil
			return
		}
		if !seen {
			keys[use] = sets.New[string]()
		}
		for _, item := range selectors {
			selector, _ := item.(map[string]any)
			keys[use].Insert(fmt.Sprint(selector["key"]))
		}
	})
	return keys
}

// Needs returns all that the pods of a Pod or a workload name, except what is marked optional.
func Needs(kind schema.GroupKind, obj map[string]any) sets.Set[Use] {
	return required(obj, Path(kind), allPlaces)
}

func required(obj map[string]any, root []string, places []place) sets.Set[Use] {
	needs := sets.New[Use]()
	find(obj, root, places, func(use Use, parent map[string]any) {
		if use.Kind == PullSecret {
			use.Kind = "Secret"
		}
		// A data source states its own kind, which may be a snapshot.
		if kind, stated := parent["kind"]; parent["optional"] != true && (!stated || kind == use.Kind) {
			needs.Insert(use)
		}
	})
	return needs
}

// find calls found with each name at the places under root, and with the map that holds the name.
func find(obj map[string]any, root []string, places []place, found func(use Use, parent map[string]any)) {
	if root == nil {
		return
	}
	var visit func(kind string, node any, path []string)
	visit = func(kind string, node any, path []string) {
		switch node := node.(type) {
		case []any:
			for _, item := range node {
				visit(kind, item, path)
			}
		case map[string]any:
			if len(path) > 1 {
				visit(kind, node[path[0]], path[1:])
			} else if name, ok := node[path[0]].(string); ok {
				found(Use{kind, name}, node)
			}
		}
	}
	start, _, _ := unstructured.NestedFieldNoCopy(obj, root...)
	for _, p := range places {
		visit(p.kind, start, strings.Split(p.path, "."))
	}
}
