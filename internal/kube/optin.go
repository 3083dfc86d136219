package kube

import (
	"k8s.io/client-go/kubernetes/scheme"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// smithEnabled is the opt-in annotation of atlassian/smith.
const smithEnabled = "smith.atlassian.com/SupportEnabled"

// BuiltinGroup reports whether an API group is one of Kubernetes' own, whose kinds need no opt-in. It
// goes by the name, since discovery may list a custom kind before its CRD has been seen.
func BuiltinGroup(group string) bool { return builtinGroups[group] }

var builtinGroups = func() map[string]bool {
	groups := map[string]bool{"apiextensions.k8s.io": true, "apiregistration.k8s.io": true}
	for _, gv := range scheme.Scheme.PrioritizedVersionsAllGroups() {
		groups[gv.Group] = true
	}
	return groups
}()

// OptedIn reports whether a CRD is opted in. Sheaf's annotation, where present,
// overrules smith's. Bundles need no opt-in.
func OptedIn(crd string, annotations map[string]string) bool {
	value, set := annotations[v1.AnnotationEnabled]
	if !set {
		value = annotations[smithEnabled]
	}
	return value == "true" || crd == "bundles."+v1.GroupVersion.Group
}
