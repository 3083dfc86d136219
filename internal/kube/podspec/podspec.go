// Package podspec finds the objects that a manifest's pods use. It reads the
// manifest untyped, since any field may still hold a placeholder.
package podspec

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sheaf.dev/sheaf/internal/bundle/label"
)

// Use names an object of the core group, in the pods' namespace.
type Use struct{ Kind, Name string }

// places are where a pod spec names objects. Lists on the way are entered.
var places = func() []Use {
	all := []Use{
		{"ConfigMap", "volumes.configMap.name"},
		{"ConfigMap", "volumes.projected.sources.configMap.name"},
		{"Secret", "volumes.secret.secretName"},
		{"Secret", "volumes.projected.sources.secret.name"},
		{"PersistentVolumeClaim", "volumes.persistentVolumeClaim.claimName"},
		{"ServiceAccount", "serviceAccountName"},
		{PullSecret, "imagePullSecrets.name"},
	}
	for _, containers := range []string{"initContainers", "containers"} {
		all = append(all,
			Use{"ConfigMap", containers + ".env.valueFrom.configMapKeyRef.name"},
			Use{"ConfigMap", containers + ".envFrom.configMapRef.name"},
			Use{"Secret", containers + ".env.valueFrom.secretKeyRef.name"},
			Use{"Secret", containers + ".envFrom.secretRef.name"})
	}
	return all
}()

// PullSecret is the Kind of a Secret that only the kubelet reads, so that running pods need not follow it.
const PullSecret = "PullSecret"

// Uses lists what the pods of a Pod or a workload use, each once, in a stable order.
func Uses(kind schema.GroupKind, obj map[string]any) []Use {
	path := label.Template(kind, "spec")
	if kind == (schema.GroupKind{Kind: "Pod"}) {
		path = []string{"spec"}
	}
	if path == nil {
		return nil
	}
	spec, _, _ := unstructured.NestedFieldNoCopy(obj, path...)
	var uses []Use
	for _, place := range places {
		for _, name := range collect(spec, strings.Split(place.Name, ".")) {
			if use := (Use{place.Kind, name}); !slices.Contains(uses, use) {
				uses = append(uses, use)
			}
		}
	}
	return uses
}

func collect(node any, path []string) (names []string) {
	switch node := node.(type) {
	case string:
		if len(path) == 0 {
			return []string{node}
		}
	case []any:
		for _, item := range node {
			names = append(names, collect(item, path)...)
		}
	case map[string]any:
		if len(path) > 0 {
			return collect(node[path[0]], path[1:])
		}
	}
	return names
}
