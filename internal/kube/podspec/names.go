package podspec

import (
	"regexp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/kube"
)

// otherPlaces are where the built-in kinds name objects outside a pod spec.
var otherPlaces = map[string][]place{
	"Ingress.networking.k8s.io": {{"Secret", "spec.tls.secretName"}},
	"ServiceAccount":            {{"Secret", "imagePullSecrets.name"}},
	claimKind:                   {{"PersistentVolume", "spec.volumeName"}},
}

var ordinal = regexp.MustCompile(`-\d+$`)

// CanName reports whether an object of a built-in kind can name another.
func CanName(kind schema.GroupKind) bool {
	return Path(kind) != nil || otherPlaces[kind.String()] != nil
}

// CanBeNamed reports whether a Use can stand for an object of the kind.
func CanBeNamed(kind schema.GroupKind) bool {
	switch kind.String() {
	case "ConfigMap", "Secret", "ServiceAccount", claimKind, "PersistentVolume":
		return true
	}
	return false
}

// Named returns all that a live object needs: what Needs finds, the pod template that a
// custom workload has in the usual place, and the names outside a pod spec. Look in it with Aliases.
func Named(obj *unstructured.Unstructured) sets.Set[Use] {
	kind := obj.GroupVersionKind().GroupKind()
	if !kube.BuiltinGroup(kind.Group) {
		return required(obj.Object, []string{"spec", "template", "spec"}, allPlaces)
	}
	named := Needs(kind, obj.Object).Union(required(obj.Object, []string{}, otherPlaces[kind.String()]))
	find(obj.Object, []string{"spec"}, []place{{claimKind, "volumeClaimTemplates.metadata.name"}}, func(use Use, _ map[string]any) {
		named.Insert(Use{claimKind, use.Name + "-" + obj.GetName() + "-*"})
	})
	return named
}

// Aliases returns the Uses that stand for an object. A StatefulSet names its claims without their ordinals.
func Aliases(kind, name string) []Use {
	return []Use{{kind, name}, {kind, ordinal.ReplaceAllString(name, "-*")}}
}
